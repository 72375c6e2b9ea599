"""Streaming one table through a model, and what its rows were like."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from clusterkit.data.input import local_rows, located
from clusterkit.data.schema import Schema
from clusterkit.events import Listener, ignore
from clusterkit.io.destination import Sink
from clusterkit.io.folders import Keys
from clusterkit.io.requests import ColumnRequest
from clusterkit.io.table import Table
from clusterkit.io.writing import stream_rows
from clusterkit.methods.model import Drift, Model
from clusterkit.support.arrays import Columns, Floats, Ints
from clusterkit.support.memory import Workspace


@dataclass
class Tally:
    """It adds up over blocks and files."""

    sizes: Ints  # rows without a cluster, then in each
    drift: Drift
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def __add__(self, other: Tally) -> Tally:
        notes, doubts = list(dict.fromkeys(self.notes + other.notes)), self.doubts + other.doubts
        return Tally(self.sizes + other.sizes, self.drift + other.drift, notes, doubts)


def score(
    table: Table,
    model: Model,
    emit: str,
    sink: Sink,
    header: bool,
    threads: int,
    listen: Listener = ignore,
    keys: Keys | None = None,
) -> Tally:
    keys, tallies = keys or Keys(), list[Tally]()
    levels = model.schema.levels
    stored = keys.stored(table, model.columns, levels)
    request = ColumnRequest(exact=stored, levels=levels)

    def check(values: Floats) -> None:
        values = keys.widen(values, stored, model.columns, levels)
        model.refuse_empty_columns(local_rows(values, None, 1, Workspace()))

    def assign(values: Floats, first: int) -> Columns:
        values = keys.widen(values, stored, model.columns, levels)
        with located(lambda row, column: table.locate(first + row, column), model.columns):
            rows = local_rows(values, None, threads, Workspace())
            drift = model.examine(rows)
            labelled = partial(model.labels, rows, drift.extent, listen)
            columns = model.row_columns(emit, values, labelled)
            labels = columns["cluster"] if "cluster" in columns else labelled()
        tallies[:] = [sum(tallies, Tally(np.bincount(labels, minlength=model.k + 1), drift))]
        return model.with_names(columns)

    stream_rows(table, request, check, assign, sink, header, emit == "rows")
    doubts = [*table.warnings, *model.schema.differences(Schema(list(stored), table.units))]
    return replace(tallies[0], notes=table.notes, doubts=doubts)
