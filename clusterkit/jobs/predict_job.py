"""The course of `predict`."""

import os

from clusterkit.errors import DataError, OptionError
from clusterkit.io.destination import Destination, suffix_of
from clusterkit.io.opening import open_table
from clusterkit.io.picture_signatures import is_picture
from clusterkit.jobs.job import Given, Job, warn_of_input
from clusterkit.jobs.scoring import Tally, score
from clusterkit.methods.model import Model
from clusterkit.report.summary import prediction_report
from clusterkit.saving.model_file import load_model


def run_predict(flags: Given) -> None:
    model, job = load_model(flags["model"]), Job(flags)
    if job.emit not in ("rows", "idx", model.table_name):
        problem = f"is a model from {model.method}, which has no {job.emit}"
        raise OptionError(f"{flags['model']} {problem}")
    if flags["hide"] and (suffix_of(flags["output"]) != ".xlsx" or job.emit != "rows"):
        raise OptionError("in predict, --hide is for the rows of a workbook; give -o FILE.xlsx")
    if flags["min_membership"] is not None:
        model.require_membership(flags["min_membership"])
    if (job.source or not flags["scheduler"]) and is_picture(job.source):
        from clusterkit.jobs.picture_job import predict_on_picture

        predict_on_picture(job, model)
        return
    with job.console.active():
        if flags["scheduler"]:
            from clusterkit.jobs.on_dask import predict_on_dask

            name, tally = job.source, predict_on_dask(job, model)
        else:
            name, tally = _predict_here(job, model)
        job.console.report(prediction_report(name, model, tally.sizes, tally.notes))
        warn_of_input(tally.doubts)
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
