"""Choosing a matrix in a MAT-file of any version, by its MATLAB expression: X, data.X, runs{2}."""

import re
import struct
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.errors import DataError, OptionError
from clusterkit.io.formats.mat_values import MatValue, classic_variables
from clusterkit.io.formats.typed import damaged
from clusterkit.io.guess.payload import likely_tables
from clusterkit.support.words import listing


def is_version_4(head: bytes) -> bool:
    """It has no signature, but opens with a variable's type, shape, complexity and name."""
    for order, machine in (("<", 0), (">", 1)):
        kind, rows, columns, is_complex, length = struct.unpack(f"{order}5i", head[:20].ljust(20))
        is_type = re.fullmatch(rf"{machine}0[0-5][0-2]", f"{kind:04}")
        is_name = re.fullmatch(rb"[A-Za-z]\w*\0", head[20 : 20 + length])
        if is_type and is_name and min(rows, columns) >= 0 and is_complex in (0, 1):
            return True
    return False


def mat_matrix(name: str, content: NDArray[np.uint8], asked: str | None) -> tuple[str, Any]:
    """The matrix asked for, or else the file's only one, with its name."""
    with damaged(name, "a MAT-file"):
        if not content[:10].tobytes().startswith(b"MATLAB 7"):
            variables = classic_variables(content)
        elif not find_spec("h5py"):
            raise DataError(
                f"{name} is a MAT-file of v7.3, which needs h5py, and that has no build for "
                "Python 3.15 yet; save it with -v7 in MATLAB, or install clusterkit on Python 3.14"
            )
        else:
            from clusterkit.io.formats.mat_hdf5 import hdf5_variables

            variables = hdf5_variables(content)
        chosen = _pick(name, variables, asked)
        matrix = chosen.read()
    # MATLAB's kmeans takes a row vector as one column, too.
    return chosen.name, matrix.T if matrix.shape[0] == 1 else matrix


def _pick(name: str, variables: list[MatValue], asked: str | None) -> MatValue:
    # Structs and cells are opened only if they must be, since that reads them.
    if asked is not None:
        found = _matrices(variables, asked)
    else:
        found = {each.name: each for each in variables if each.shape and max(each.shape) > 1}
        found = found or _matrices(variables)
    if asked in found:
        return found[asked]
    if not found:
        found = _matrices(variables)
        if not found:
            raise DataError(f"{name} holds no numeric matrix; save a table as table2array(T)")
        raise OptionError(f'--variable: {name} has no matrix "{asked}"; it has {_offer(found)}')
    candidates = likely_tables({key: each.shape for key, each in found.items()})
    if len(candidates) != 1:
        raise DataError(f"{name} holds {_offer(found)}; choose one with --variable")
    return found[candidates[0]]


def _matrices(values: Iterable[MatValue], within: str | None = None) -> dict[str, MatValue]:
    """The numeric values among these, at any depth."""
    found: dict[str, MatValue] = {}
    for value in values:
        if within is None or _holds(within, value.name):
            found |= {value.name: value} if value.shape else _matrices(value.parts())
        elif _holds(value.name, within):
            found |= _matrices(value.parts(), within)
    return found


def _holds(outer: str, inner: str) -> bool:
    return bool(re.match(re.escape(outer) + r"($|[.({])", inner))


def _offer(found: dict[str, MatValue]) -> str:
    """The largest first, since a long list is cut short."""
    ranked = sorted(found.values(), key=lambda each: -np.prod(each.shape))
    return listing([f"{each.name} ({' by '.join(map(str, each.shape))})" for each in ranked])
