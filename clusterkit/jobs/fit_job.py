"""The course of `kmeans` and `fcm`: check every destination, read, fit, report, write."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from clusterkit import options
from clusterkit.api.refitting import columns_of, starting_model
from clusterkit.data.input import Input
from clusterkit.errors import OptionError
from clusterkit.evaluate.agreement import check_confusion_size
from clusterkit.io.destination import Destination
from clusterkit.io.formats.sheets import check_sheet_size
from clusterkit.io.intake import parse_start
from clusterkit.io.picture_signatures import is_picture
from clusterkit.io.writing import write_rows
from clusterkit.jobs.job import Given, Job
from clusterkit.methods.base_model import Model
from clusterkit.methods.base_result import Result
from clusterkit.report.summary import disclosure_report, fit_report
from clusterkit.saving.outputs import (
    PER_ROW,
    check_json_size,
    results_of,
    write_output,
    write_table,
)
from clusterkit.support.words import as_flag

if TYPE_CHECKING:
    from clusterkit.jobs.plot_job import FitPlot

# The library's function, with the command's own flags already given.
type Fit = Callable[..., Result]


class OneFile:
    """Where the rows of a fit lie, unless they are in `on_dask.DaskFiles`."""

    def __init__(self, job: Job) -> None:
        self.job, self.destination = job, job.destination()
        self.plot, self.page = plot_job(job), None
        if job.flags["report"]:
            from clusterkit.report.page import PageFile

            self.page = PageFile(job.flags["report"])

    @contextmanager
    def loaded(self) -> Iterator[Input]:
        with self.job.loaded() as (self.table, self.source):
            if self.plot:
                self.plot.choose_columns(self.table, self.source)
            yield self.source

    def check_unchanged(self) -> None:
        self.job.watch.check()

    def write(self, result: Result) -> None:
        job = self.job
        if job.archive:
            job.archive.write(result)
        is_workbook = self.destination.suffix == ".xlsx" and job.emit in ("rows", "profile")
        if self.plot or self.page or is_workbook:
            from clusterkit.evaluate.disclosure import Disclosure

            disclosure = Disclosure(result)
        if self.plot:
            self.plot.draw(disclosure)
        if self.page:
            self.page.write(disclosure, job.flags["typed"], job.console.warnings)
            job.console.report(disclosure_report(disclosure.told(with_rows=True), "The page"))
        if is_workbook:
            names, has_rows = disclosure.told(with_rows=False), job.emit == "rows"
            job.console.report(disclosure_report(names, "The workbook's profile", has_rows))
        elif self.destination.suffix == ".xlsx" and job.emit == result.centres_name:
            job.console.report(disclosure_report(list(result.model.schema.levels), "The workbook"))
        if job.is_report_only:
            job.explain_missing_rows("the labelled rows")
            return
        with job.writing(self.table, self.destination) as sink:
            if job.emit == "rows":
                if is_workbook:
                    sink.appendix["profile"] = disclosure.profile.table()
                write_rows(self.table, results_of(result, "rows"), sink, job.header)
            elif is_workbook:
                write_table(disclosure.profile.table(), sink, job.header)
            else:
                write_output(result, job.emit, sink, job.header)


def run_fit(flags: Given, method: str, fit: Fit) -> None:
    job = Job(flags)
    if model := starting_model(flags["start"], method, flags):
        job.request = replace(job.request, **columns_of(model))
    if flags["save_model"]:
        Destination(flags["save_model"])
    if (job.source or not flags["scheduler"]) and is_picture(job.source):
        from clusterkit.jobs.picture_job import fit_on_picture

        fit_on_picture(job, fit, model)
        return
    for name in ("smooth", "color_space"):
        if flags[name] is not None:
            raise OptionError(f"{as_flag(name)} is for pictures, not for tables")
    if flags["scheduler"]:
        from clusterkit.jobs.on_dask import DaskFiles

        site: OneFile | DaskFiles = DaskFiles(job)
    else:
        site = OneFile(job)
    # The table is read by a model's columns, so the library has yet to check these against them.
    own = "names", "show", "hide", *("columns", "exclude", "categorical") * bool(model)
    with site.loaded() as source:
        result = _within_limits(job, fit, source, model)(source, **job.keywords(*own))
        site.check_unchanged()
        job.console.end_bar()
        job.console.report(fit_report(result))
        # Files come first, since a reader that closes the pipe ends the command.
        if flags["save_model"]:
            result.model.save(flags["save_model"])
        site.write(result)


def plot_job(job: Job) -> FitPlot | None:
    if not job.flags["plot"]:
        return None
    from clusterkit.jobs.plot_job import FitPlot

    return FitPlot(job)


def _sheet_shape(job: Job, source: Input, k: int) -> tuple[int, int]:
    flags, rows = job.flags, job.header + source.rows.n
    labels = 1 + bool(flags["names"]) + bool(flags.get("silhouette"))
    if job.emit != "rows":
        return rows + len(source.placeholders), labels if job.emit == "idx" else k
    carried = 0 if source.rows.is_sparse else len(source.schema.columns) + len(source.left_out)
    return rows, max(carried + labels + k * ("c" in flags), 4 + k)  # the latter for the profile


def _within_limits(job: Job, fit: Fit, source: Input, model: Model | None) -> Fit:
    """`fit`, unless its outputs are sure to be too large."""
    flags, lines = job.flags, source.rows.n + len(source.placeholders)
    if model:
        k, fit = model.k, partial(fit, start=model)
    elif counts := options.counts_to_try(flags.get("k", flags.get("c")), "-k"):
        k = counts[0]
    else:
        centres = parse_start(flags["start"], (), source.schema.names)
        # The file of centres may be a pipe, which cannot be read twice.
        k, fit = len(centres[0]), partial(fit, start=centres)
    check_confusion_size(k, len(source.truth_names))
    if job.emit == "json":
        check_json_size(lines, k)
    if str(flags["output"]).lower().endswith(".xlsx") and job.emit in PER_ROW:
        check_sheet_size(*_sheet_shape(job, source, k))
    if job.archive:
        job.archive.check_size(lines, source.rows.p, k)
    return fit
