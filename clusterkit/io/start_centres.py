"""`--start`: a rule's name, or centres as text, a file, a frame or an array."""

import os
from typing import Any

import numpy as np

from clusterkit.data.input import is_sparse
from clusterkit.errors import OptionError
from clusterkit.io.intake import is_frame
from clusterkit.options import OUTPUT_FORMATS
from clusterkit.support.arrays import Floats


def is_model_file(start: Any) -> bool:
    """By its suffix, or else by its first byte. Looking into a pipe would use it up."""
    if not isinstance(start, str | os.PathLike):
        return False
    name = os.fspath(start).lower()
    is_readable = os.path.isfile(start) and os.access(start, os.R_OK)
    if name.endswith((".json", *OUTPUT_FORMATS["jsonl"])) or not is_readable:
        return name.endswith(".json")
    with open(start, "rb") as file:
        return file.read(1) == b"{"


def parse_start(start: Any, names: tuple[str, ...], columns: list[str] | None) -> str | Floats:
    """The name of a rule, or centres as (replicates, k, p), from a name, text, file or array."""
    if isinstance(start, str) and not os.path.exists(start):
        start = start.strip("'")  # cmd.exe passes single quotes on
    if isinstance(start, str) and start.lower() in names:
        return start.lower()
    if isinstance(start, str | os.PathLike):
        if os.path.exists(start):
            from clusterkit.io.opening import read_matrix

            return _checked(_by_name(*read_matrix(os.fspath(start)), columns))
        typed = os.fspath(start).strip("[] ").split(";")
        try:
            start = [
                [float(cell) for cell in row.replace(",", " ").split()] for row in typed if row
            ]
        except ValueError:
            raise OptionError(
                f"--start must be {', '.join(names)}, a file, or centres such as '2,1;2,3'; "
                f"{os.fspath(start)!r} is none of these"
            ) from None
    if is_frame(start):
        from clusterkit.io.opening import frame_matrix

        start = _by_name(*frame_matrix(start, columns), columns)
    return _checked(start)


def _by_name(centres: Floats, names: list[str] | None, columns: list[str] | None) -> Floats:
    """Centres with a header follow the data's columns, whatever order they were saved in."""
    if names and columns and set(columns) <= set(names):
        return centres[:, [names.index(column) for column in columns]]
    return centres


def _checked(start: Any) -> Floats:
    try:
        centres = np.array(start.toarray() if is_sparse(start) else start, dtype=np.float64)
    except TypeError, ValueError:
        raise OptionError("--start must be rows of numbers, all of the same length") from None
    if centres.ndim == 1:
        centres = centres[:, None]
    if centres.ndim not in (2, 3) or not centres.size:
        raise OptionError("--start must be k rows of p numbers, or one such table per replicate")
    if not np.isfinite(centres).all():
        raise OptionError("--start has a missing or infinite value")
    return centres if centres.ndim == 3 else centres[None]
