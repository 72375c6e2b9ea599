"""From a file to the rows of a fit, the same for the command and the library."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from clusterkit.data.input import Input, local_rows
from clusterkit.data.rows import Rows
from clusterkit.data.schema import Schema
from clusterkit.errors import DataError
from clusterkit.io.byte_source import stamp
from clusterkit.io.opening import open_table
from clusterkit.io.table import Features, Table
from clusterkit.options import ColumnRequest, ReadOptions
from clusterkit.support.memory import Workspace

_KNOWN = (
    "truth",
    "truth_names",
    "left_out",
    "notes",
    "held",
    "reopen",
    "header",
    "like_categories",
)


def table_input(name: str, rows: Rows, features: Features) -> Input:
    schema = Schema(features.names, features.units, features.levels)
    return Input(rows, schema, name=name, **{field: getattr(features, field) for field in _KNOWN})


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
