"""Opening a table and loading it, the same for the command and the library.

The content tells the format, so a pipe needs no file name.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clusterkit.data.input import Input, as_matrix, local_rows
from clusterkit.data.rows import Rows
from clusterkit.data.schema import Schema, sources_of
from clusterkit.errors import DataError, OptionError
from clusterkit.io.byte_source import ByteSource, stamp
from clusterkit.io.formats import arrow_files
from clusterkit.io.formats.delimited import DelimitedTable
from clusterkit.io.formats.frames import frame_table
from clusterkit.io.formats.mat_file import is_version_4, mat_matrix
from clusterkit.io.formats.matrices import (
    is_npz,
    market_matrix,
    matrix_table,
    npy_matrix,
    npz_matrix,
)
from clusterkit.io.formats.sheets import WorkbookTable
from clusterkit.io.formats.statistical import arff_table, is_arff, is_stata, stata_table
from clusterkit.io.formats.typed import MatrixTable
from clusterkit.io.guess.file_kind import foreign_format, is_json_lines, picture_format
from clusterkit.io.table import Features, Table
from clusterkit.options import ColumnRequest, ReadOptions
from clusterkit.support.arrays import Floats
from clusterkit.support.memory import Workspace
from clusterkit.vocabulary import as_flag

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAT = (b"MATLAB 5.0 MAT-file", b"MATLAB 7.0 MAT-file", b"MATLAB 7.3 MAT-file")
_PARQUET = (b"PAR1\x15", b"PAR1\x19")
_NPY = b"\x93NUMPY"
_MARKET = b"%%MatrixMarket"
_HEAD_BYTES = 4096

_KNOWN = (
    "truth",
    "truth_names",
    "left_out",
    "notes",
    "placeholders",
    "reopen",
    "header",
    "like_categories",
)


def open_table(
    path: str | None, options: ReadOptions | None = None, workspace: Workspace | None = None
) -> Table:
    """Open a file, or standard input if `path` is None or "-"."""
    options, workspace = options or ReadOptions(), workspace or Workspace()
    source = ByteSource.open(path, workspace)
    with ExitStack() as cleanup:
        cleanup.callback(source.close)
        kind, packing = _format_of(source, options), source.packing()
        _refuse_idle_options(source.name, kind, options)
        table = kind.open(source, options, workspace)
        table.reading = kind.takes
        if packing not in (None, "gzip"):
            table.loses = table.loses or "its compression"
        if kind.open in (DelimitedTable, _json_table):  # these read on as they are asked
            cleanup.pop_all()
        return table


class _Format(NamedTuple):
    name: str
    takes: tuple[str, ...]  # reading options. Any other would be ignored, so it is refused
    open: Callable[[ByteSource, ReadOptions, Workspace], Table]
    has_names: bool | None = None  # where that is fixed, a flag may still say so


def _format_of(source: ByteSource, options: ReadOptions) -> _Format:
    head, cells = source.head(_HEAD_BYTES), ("header", "decimal", "na")
    if picture_format(head):
        takers = "the kmeans, fcm and predict commands and `segment`"
        remedy = "unpack it first" if source.packing() else f"only {takers} take those"
        raise DataError(f"{source.name} is a picture; {remedy}")
    if is_npz(head):
        return _matrix("a .npz file", npz_matrix)
    if head.startswith(_NPY):
        return _matrix("a .npy file", npy_matrix)
    if head.startswith(_MARKET):
        return _matrix("Matrix Market", market_matrix)
    if head.startswith(_MAT) or is_version_4(head):
        return _Format("a MAT-file", ("na", "variable"), _mat_table, has_names=False)
    if head.startswith(_WORKBOOK):
        return _Format("a workbook", (*cells, "skip_rows", "sheet"), _whole(WorkbookTable))
    if head.startswith(_PARQUET):
        return _Format("Parquet", cells, _whole(arrow_files.parquet_table))
    if head.startswith((arrow_files.FILE, arrow_files.STREAM)):
        return _Format("Arrow", cells, _whole(arrow_files.arrow_table))
    if is_stata(head):
        return _Format("a Stata file", cells, _whole(stata_table))
    if what := foreign_format(head, has_delimiter=options.delimiter is not None):
        raise DataError(f"{source.name} is {what}")
    if is_arff(source):
        return _Format("ARFF", ("header", "encoding", "na"), arff_table)
    if is_json_lines(source, options.skip_rows or 0):
        takes = "decimal", "encoding", "na", "skip_rows"
        return _Format("JSON Lines", takes, _json_table, has_names=True)
    return _Format("delimited text", (*cells, "delimiter", "encoding", "skip_rows"), DelimitedTable)


def _whole(
    read: Callable[[str, NDArray[np.uint8], ReadOptions, Workspace], Table],
) -> Callable[[ByteSource, ReadOptions, Workspace], Table]:
    return lambda source, options, workspace: read(source.name, source.whole(), options, workspace)


def _matrix(name: str, read: Callable[[str, NDArray[np.uint8]], Any]) -> _Format:
    def table(source: ByteSource, options: ReadOptions, workspace: Workspace) -> Table:
        return matrix_table(source.name, read(source.name, source.whole()), options, workspace)

    return _Format(name, ("na",), table, has_names=False)


def _mat_table(source: ByteSource, options: ReadOptions, workspace: Workspace) -> Table:
    variable, matrix = mat_matrix(source.name, source.whole(), options.variable)
    table = matrix_table(source.name, matrix, options, workspace)
    table.loses = "its MATLAB variables"
    if options.variable != variable:
        table.notes.append(f'read variable "{variable}"')
    return table


def _json_table(source: ByteSource, options: ReadOptions, workspace: Workspace) -> Table:
    from clusterkit.io.formats.json_lines import JsonLinesTable

    return JsonLinesTable(source, options, workspace)


def _refuse_idle_options(name: str, kind: _Format, options: ReadOptions) -> None:
    for option, value in vars(options).items():
        is_moot = value == {"header": kind.has_names, "skip_rows": 0, "na": ()}.get(option)
        if not (option in kind.takes or value is None or is_moot):
            flag = "--no-header" if value is False else as_flag(option)
            raise OptionError(f"{flag} has no effect on {name}, which is {kind.name}; leave it out")


def load_path(
    path: str | os.PathLike[str],
    reading: ReadOptions,
    request: ColumnRequest,
    threads: int | None,
    workspace: Workspace,
    weights: object = None,
) -> tuple[Input, Features]:
    """No file is left open. One that is needed again is opened again."""
    path = os.path.expanduser(path)
    before = stamp(os.stat(path)) if os.path.isfile(path) else None
    with open_table(path, reading, workspace) as table:
        source, features = load_table(table, request, threads, workspace, weights)
    if before:  # a pipe is used up
        sifting = request if table.is_text and table.loses else None
        file = _LoadedFile(path, os.path.abspath(path), before, reading, sifting)
        source.reopen, source.locate = file.reopen, file.locate
    return source, features


def load_table(
    table: Table,
    request: ColumnRequest,
    threads: int | None,
    workspace: Workspace,
    weights: object = None,
) -> tuple[Input, Features]:
    """`weights` are for a table that has no column of them."""
    features = table.load(request)
    weights = features.weights if request.weights else weights
    rows = local_rows(features.values, weights, threads, workspace)
    source = table_input(table.name, rows, features)
    source.is_private = True
    return source, features


def table_input(name: str, rows: Rows, features: Features) -> Input:
    schema = Schema(features.names, features.units, features.levels)
    return Input(rows, schema, name=name, **{field: getattr(features, field) for field in _KNOWN})


@dataclass(frozen=True)
class _LoadedFile:
    name: str
    path: str
    stamp: tuple[int, int]
    reading: ReadOptions
    sifting: ColumnRequest | None  # if it takes a load to find the lines that are no rows

    @contextmanager
    def reopen(self) -> Iterator[Table]:
        if not os.path.isfile(self.path) or stamp(os.stat(self.path)) != self.stamp:
            raise DataError(f"{self.name} has changed or gone since the fit; fit it again")
        with open_table(self.path, self.reading) as table:
            table.name = self.name
            table.keep()
            if self.sifting:
                table.load(self.sifting)
            yield table

    def locate(self, row: int, column: str | None = None) -> str:
        with self.reopen() as table:
            return table.locate(row, column)


def frame_features(
    frame: Any, request: ColumnRequest | None = None, workspace: Workspace | None = None
) -> Features:
    """The features of an array, a pandas DataFrame, or anything with Arrow's stream interface."""
    if isinstance(frame, np.ndarray):
        return MatrixTable("X", frame, ReadOptions(), workspace or Workspace()).load(request)
    wanted = sources_of(request.exact, request.levels) if request and request.exact else None
    table = frame_table(frame, wanted, workspace or Workspace())
    features = table.load(request)
    if features.left_out and not wanted:
        rest = table.arrow_columns([name for name, _ in features.left_out])
        features.reopen = partial(frame_table, rest, None, Workspace())
    return features


def read_matrix(path: str) -> tuple[Floats, list[str] | None]:
    """A small table's numbers, with their column names if it has a header."""
    with open_table(path) as table:
        return _named_matrix(table)


def frame_matrix(frame: Any, wanted: Sequence[str] | None) -> tuple[Floats, list[str] | None]:
    """Likewise for a small DataFrame, of which the `wanted` columns are numbers in any case."""
    table = frame_table(frame, wanted, Workspace())
    has_all = wanted is not None and table.labels is not None and set(wanted) <= set(table.names)
    return _named_matrix(table, ColumnRequest(wanted if has_all else "1-"))


def _named_matrix(
    table: Table, request: ColumnRequest | None = None
) -> tuple[Floats, list[str] | None]:
    features = table.load(request)
    values = as_matrix(features.values, Workspace()).copy()
    return values, None if table.labels is None else features.names
