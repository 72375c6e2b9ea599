"""What callers may pass as X, `start` and `log`, turned into rows, centres and names.

An array must not pay for the readers of tables, so those are imported where they are used.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterkit import places
from clusterkit.data.input import Input, as_matrix, is_from, is_sparse, local_rows
from clusterkit.data.preparation import has_long_tail
from clusterkit.data.schema import Schema, table_columns
from clusterkit.data.sparse_rows import compressed
from clusterkit.errors import DataWarning, OptionError, warn
from clusterkit.events import Listener, Note
from clusterkit.io.columns import Finder
from clusterkit.options import (
    OUTPUT_FORMATS,
    ColumnRequest,
    ReadKeywords,
    ReadOptions,
    Selection,
    byte_size,
    is_auto,
    selection,
)
from clusterkit.support.arrays import Floats
from clusterkit.support.memory import Workspace
from clusterkit.vocabulary import listing

if TYPE_CHECKING:
    from clusterkit.io.table import Features

_SAMPLE_CELLS = 1_000_000


def as_input(
    X: Any,
    weights: Any = None,
    columns: Selection | None = None,
    exclude: Selection | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
    exact: tuple[str, ...] | None = None,
    truth: Any = None,
    categorical: Selection | None = None,
    levels: dict[str, list[str]] | None = None,
    reading: Mapping[str, Any] | None = None,
    row_is_column: bool = True,
    hide: Selection | None = None,
) -> Input:
    """`exact` and `levels` are those of a model's columns, for data that has names.

    `reading` holds the `ReadKeywords` for a path, among any others.
    """
    if isinstance(X, Input):
        return X
    workspace, is_lazy = Workspace(byte_size(max_memory)), is_from(X, "dask")
    weight_column, truth_column, request = _column_name(X, weights), _column_name(X, truth), None
    named = weight_column, truth_column, exact, categorical, levels or {}
    if isinstance(X, str | os.PathLike):
        from clusterkit.io.opening import load_path

        how = ReadOptions.of(reading or {})
        request = ColumnRequest(columns, exclude, *named, hide=hide)
        source, found = load_path(X, how, request, threads, workspace, weights)
        _warn_of(found)
        return source if truth_column else replace(source, truth=truth)
    for name in ReadKeywords.__annotations__.keys() & (reading or {}).keys():
        raise OptionError(f"{name} says how to read a file, but X is not a path")
    if is_frame(X) and (is_lazy or is_from(X, "pandas")):
        for chosen in (columns, exclude, categorical, hide):
            _refuse_ambiguous_numbers(X, chosen)
    # An array's categories are codes, unless it has a column for each of a model's levels.
    has_codes = not is_frame(X) and bool(categorical or _are_codes(X, exact or (), levels or {}))
    if has_codes:
        places.refuse(places.SPARSE if is_sparse(X) else places.HERE, "--categorical")
        X = X.to_dask_dataframe() if is_lazy else as_matrix(X, workspace)
    if has_codes or is_frame(X):
        request = ColumnRequest(columns, exclude, *named, hide=hide)
    elif (
        weight_column or truth_column or any(each is not None for each in (columns, exclude, hide))
    ):
        raise OptionError("columns can be named only in a DataFrame or a file; slice an array")
    features, index = None, _own_index(X)
    if is_lazy:
        from clusterkit.io.dask_intake import from_collection

        rows, features = from_collection(X, weights, request, threads, workspace)
    elif is_sparse(X):
        rows = local_rows(compressed(X), weights, threads, workspace)
    else:
        if request:
            from clusterkit.io.opening import frame_features

            features = frame_features(X, request, workspace)
            X = features.values
            weights = features.weights if weight_column else weights
            truth = features.truth if truth_column else truth
        matrix = as_matrix(X, workspace, singles=True)
        if len(matrix) == 1 and features is None and exact is None and row_is_column:
            matrix = matrix.T  # a fit takes a row vector as one column, as MATLAB's does
        rows = local_rows(matrix, weights, threads, workspace)
    if features is None:
        return Input(rows, Schema.unnamed(rows.p), truth, index=index)
    from clusterkit.io.opening import table_input

    _warn_of(features)
    return replace(table_input("the DataFrame", rows, features), truth=truth, index=index)


def with_choices(source: Input, show: Selection | None, hide: Selection | None) -> Input:
    """With these columns shown or hidden too. Positions count the table's columns."""
    if show is None and hide is None:
        return source
    names = source.header or source.schema.columns
    names = list(dict.fromkeys([*names, *filter(None, [source.index_name])]))
    finder = Finder(source.name, names)
    shown, hidden = (
        [names[at] for at in finder.select(selection(given, name) or (), f"--{name}")]
        for name, given in (("show", show), ("hide", hide))
    )
    for name in set(shown).intersection(hidden + source.hidden):
        raise OptionError(f'--show and --hide both name "{name}"')
    shown = [name for name in dict.fromkeys(source.shown + shown) if name not in hidden]
    return replace(source, shown=shown, hidden=list(dict.fromkeys(source.hidden + hidden)))


def _are_codes(X: Any, names: tuple[str, ...], levels: dict[str, list[str]]) -> bool:
    return bool(levels) and (*np.shape(X), 1)[1:2] == (len(table_columns(names, levels)),)


def _warn_of(features: Features) -> None:
    """The library has no report, so what a caller would not expect is a warning."""
    messages, reasons = list(features.warnings), dict(features.left_out)
    if unasked := [f'"{name}" ({reasons[name]})' for name in features.unasked if name in reasons]:
        messages.append(f"left out {listing(unasked)}; choose with columns= or exclude=")
    for message in messages:
        warn(DataWarning(message))


def is_frame(X: Any) -> bool:
    """Whether X is a table of pandas or Dask, or any that offers an Arrow stream."""
    if is_from(X, "dask") or is_from(X, "pandas"):
        return X.ndim == 2 and hasattr(X, "columns")
    kind = type(X)
    if not hasattr(kind, "__arrow_c_stream__"):
        return False
    # A lone column offers a stream too.
    return hasattr(kind, "columns") or not hasattr(kind, "__array__")


def _own_index(X: Any) -> Any:
    if not is_from(X, "pandas"):
        return None
    import pandas as pd

    return None if X.index.name is None and X.index.equals(pd.RangeIndex(len(X))) else X.index


def _column_name(X: Any, column: Any) -> str | None:
    """The name, if `column` is one or is that column of X, which is then no feature."""
    if isinstance(column, str):
        return column
    name = getattr(column, "name", None)
    is_kin = any(
        is_from(X, package) and is_from(column, package) for package in ("pandas", "polars")
    )
    is_namesake = is_kin and is_frame(X) and isinstance(name, str) and name in X
    return name if is_namesake and X[name].equals(column) else None


def _refuse_ambiguous_numbers(frame: Any, selection: Selection | None) -> None:
    for item in () if isinstance(selection, str | None) else selection:
        if not isinstance(item, str) and item in frame.columns:
            raise OptionError(f"column {item} could be a label or a position; select with pandas")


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

            return _checked_centres(_by_name(*read_matrix(os.fspath(start)), columns))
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
    return _checked_centres(start)


def _by_name(centres: Floats, names: list[str] | None, columns: list[str] | None) -> Floats:
    """Centres with a header follow the data's columns, whatever order they were saved in."""
    if names and columns and set(columns) <= set(names):
        return centres[:, [names.index(column) for column in columns]]
    return centres


def _checked_centres(start: Any) -> Floats:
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


def logged_columns(log: Selection, source: Input, listen: Listener) -> list[str]:
    """Positions count the table's columns, as they do for `--columns`."""
    schema = source.schema
    if is_auto(log):
        numeric = np.flatnonzero(~schema.is_level)
        sample = source.rows.sample(_SAMPLE_CELLS, whole=False)[:, numeric]
        names = [schema.names[j] for j in numeric[has_long_tail(sample)]]
        found = listing([f'"{name}"' for name in names], 20)
        listen(Note(f"Long tails, so logged: {found}." if names else "No column has a long tail."))
        return names
    owners = schema.owners(source.header)
    # A list's items have names of their own too, after the table's columns.
    header = list(dict.fromkeys([*source.header, *schema.columns]))
    names = [header[at] for at in Finder(source.name, header).select(log, "--log")]
    for name in sorted(set(names) - ({*owners, *schema.columns} - set(schema.levels))):
        why = "is a category" if name in schema.levels else "is not one of the columns clustered on"
        raise OptionError(f'--log: "{name}" {why}')
    wanted = set(names)
    return [own[0] for own in zip(schema.names, owners, strict=True) if wanted.intersection(own)]
