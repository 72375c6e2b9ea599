"""The course of `predict`: a table streams through a model, and its rows are tallied."""

import os
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from clusterkit.api.results import Model, load_model
from clusterkit.data.input import local_rows, located
from clusterkit.data.schema import Schema
from clusterkit.errors import DataError, OptionError
from clusterkit.events import Listener, ignore
from clusterkit.io.destination import Destination, Sink, suffix_of
from clusterkit.io.folders import Keys
from clusterkit.io.guess.file_kind import is_picture
from clusterkit.io.opening import open_table
from clusterkit.io.table import Table
from clusterkit.io.writing import stream_rows
from clusterkit.jobs.job import Given, Job, warn_of_input
from clusterkit.method import METHODS
from clusterkit.methods.model import Drift
from clusterkit.options import ColumnRequest
from clusterkit.report.summary import prediction_report
from clusterkit.support.arrays import Columns, Floats, Ints
from clusterkit.support.memory import Workspace


@dataclass
class Tally:
    """It adds up over blocks and files."""

    sizes: Ints  # rows without a cluster, then in each
    drift: Drift
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __add__(self, other: Tally) -> Tally:
        notes, warnings = (
            list(dict.fromkeys(self.notes + other.notes)),
            self.warnings + other.warnings,
        )
        return Tally(self.sizes + other.sizes, self.drift + other.drift, notes, warnings)


def run_predict(flags: Given) -> None:
    model, job = load_model(flags["model"]), Job(flags)
    if job.emit not in ("rows", "idx", METHODS[model.method].table):
        problem = f"is a model from {model.method}, which has no {job.emit}"
        raise OptionError(f"{flags['model']} {problem}")
    if flags["hide"] and (suffix_of(flags["output"]) != ".xlsx" or job.emit != "rows"):
        raise OptionError("in predict, --hide is for the rows of a workbook; give -o FILE.xlsx")
    if flags["min_membership"] is not None:
        model.require_membership(flags["min_membership"])
    if (job.source or not flags["scheduler"]) and is_picture(job.source):
        from clusterkit.jobs.pictures import predict_on_picture

        predict_on_picture(job, model)
        return
    with job.console.active():
        if flags["scheduler"]:
            from clusterkit.jobs.on_dask import predict_on_dask

            name, tally = job.source, predict_on_dask(job, model)
        else:
            name, tally = _predict_here(job, model)
        job.console.report(prediction_report(name, model, tally.sizes, tally.notes))
        warn_of_input(tally.warnings)
        model.warn_of(tally.drift)
        if job.is_report_only:
            job.explain_missing_rows("the labelled rows")


def _predict_here(job: Job, model: Model) -> tuple[str, Tally]:
    destination = Destination(os.devnull) if job.is_report_only else job.destination()
    with (
        open_table(job.source, job.reading, job.workspace) as table,
        job.writing(table, destination) as sink,
    ):
        try:
            tally = score(table, model, job.emit, sink, job.header, job.threads, job.console)
        except DataError as error:
            if destination.path is None and sink.is_begun:
                raise DataError(f"{error.text} (the output is incomplete)") from None
            raise
    return table.name, tally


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
    warnings = [*table.warnings, *model.schema.differences(Schema(list(stored), table.units))]
    return replace(tallies[0], notes=table.notes, warnings=warnings)
