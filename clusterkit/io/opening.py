"""Opening a table. The content tells the format, so a pipe needs no file name."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from clusterkit.data.input import as_matrix
from clusterkit.data.schema import sources_of
from clusterkit.errors import DataError, OptionError
from clusterkit.io.byte_source import ByteSource
from clusterkit.io.formats import arrow_files
from clusterkit.io.formats.arff import arff_table, is_arff
from clusterkit.io.formats.frames import frame_table, parquet_table
from clusterkit.io.formats.mat_file import mat_matrix
from clusterkit.io.formats.matrices import npy_matrix
from clusterkit.io.formats.sparse_files import is_npz, market_matrix, matrix_table, npz_matrix
from clusterkit.io.formats.typed import MatrixTable
from clusterkit.io.formats.workbook import WorkbookTable
from clusterkit.io.guess.payload import is_json_lines
from clusterkit.io.picture_signatures import starts_a_picture
from clusterkit.io.requests import ColumnRequest, ReadOptions
from clusterkit.io.table import Features, Table
from clusterkit.io.text.delimited import DelimitedTable
from clusterkit.support.arrays import Floats
from clusterkit.support.memory import Workspace

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAT = (b"MATLAB 5.0 MAT-file", b"MATLAB 7.0 MAT-file", b"MATLAB 7.3 MAT-file")
_PARQUET = (b"PAR1\x15", b"PAR1\x19")
_NPY = b"\x93NUMPY"
_MARKET = b"%%MatrixMarket"
_UNREADABLE = {
    (b"GIF87a", b"GIF89a"): "a GIF; save it as PNG",
    tuple(b"\0\0\0%cftyp" % size for size in range(16, 64, 4)): "HEIC or AVIF; save it as JPEG",
    (b"\x89HDF",): "an HDF5 file; in MATLAB or Octave, save it again with -v7",
    (b"# Created by Octave", b"Octave-1-"): "in Octave's format; save it with -v7 or -ascii",
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed, but not by gzip; unpack it first",
    (b"FEA1",): "in the first Feather format; save it again with a newer library",
}


def open_table(
    path: str | None, options: ReadOptions | None = None, workspace: Workspace | None = None
) -> Table:
    """Open a file, or standard input if `path` is None or "-"."""
    options, workspace = options or ReadOptions(), workspace or Workspace()
    source = ByteSource.open(path, workspace)
    with ExitStack() as cleanup:
        cleanup.callback(source.close)
        name, head = source.name, source.head(512)
        if options.sheet is not None and not head.startswith(_WORKBOOK):
            raise OptionError(f"--sheet is for workbooks, and {name} is not one")
        if options.variable is not None and not head.startswith(_MAT):
            raise OptionError(f"--variable is for MAT-files, and {name} is not one")
        if starts_a_picture(head):
            takers = "the kmeans, fcm and predict commands and `segment`"
            raise DataError(f"{name} is a picture; only {takers} take those")
        for signatures, what in _UNREADABLE.items():
            if head.startswith(signatures):
                raise DataError(f"{name} is {what}")
        if is_npz(head) or head.startswith(_MARKET):
            read = npz_matrix if is_npz(head) else market_matrix
            return matrix_table(name, read(name, source.whole()), options, workspace)
        if head.startswith(_WORKBOOK):
            return WorkbookTable(name, source.whole().tobytes(), options, workspace)
        if head.startswith(_PARQUET):
            return parquet_table(name, source.whole(), options, workspace)
        if head.startswith(arrow_files.SIGNATURES):
            return arrow_files.arrow_table(name, source.whole(), options, workspace)
        if head.startswith(_NPY):
            return MatrixTable(name, npy_matrix(name, source.whole()), options, workspace)
        if head.startswith(_MAT):
            variable, matrix = mat_matrix(name, source.whole(), options.variable)
            table = matrix_table(name, matrix, options, workspace)
            table.loses = "its MATLAB variables"
            if options.variable != variable:
                table.notes.append(f'read variable "{variable}"')
            return table
        if is_arff(source):
            return arff_table(source, options, workspace)
        if is_json_lines(source, options.skip_rows or 0):
            from clusterkit.io.formats.json_lines import JsonLinesTable

            text: Table = JsonLinesTable(source, options, workspace)
        else:
            text = DelimitedTable(source, options, workspace)
        cleanup.pop_all()
        return text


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
