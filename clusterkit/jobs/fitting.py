"""The course of `kmeans` and `fcm`: check every destination, read, fit, report, write."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from clusterkit import places
from clusterkit.api.call import columns_of, fit, starting_model, works_of
from clusterkit.api.results import Result
from clusterkit.data.input import Input
from clusterkit.errors import OptionError
from clusterkit.evaluate.comparison import check_confusion_size
from clusterkit.io.destination import Destination
from clusterkit.io.formats.sheets import check_sheet_size
from clusterkit.io.guess.file_kind import is_picture
from clusterkit.io.intake import parse_start
from clusterkit.io.table import Table
from clusterkit.io.writing import write_rows
from clusterkit.jobs.job import Given, Job
from clusterkit.method import Method
from clusterkit.report.summary import disclosure_report, fit_report
from clusterkit.saving.outputs import (
    PER_ROW,
    check_json_size,
    results_of,
    write_output,
    write_table,
)
from clusterkit.vocabulary import as_flag


def run_fit(method: Method, flags: Given) -> None:
    count = flags[method.count_name]
    method.options.of(flags)
    counts = method.counts_asked(count, flags)
    job = Job(flags)
    if model := starting_model(flags.get("start"), method.name, flags):
        job.request = replace(job.request, **columns_of(model))
    if flags["save_model"]:
        Destination(flags["save_model"])
    own = job.keywords(*method.options.described(), "names")
    if (job.source or not flags["scheduler"]) and is_picture(job.source):
        from clusterkit.jobs.pictures import fit_on_picture

        fit_on_picture(job, method, counts, own, model)
        return
    for name in ("smooth", "color_space"):
        if flags[name] is not None:
            raise OptionError(f"{as_flag(name)} is for pictures, not for tables")
    if flags["scheduler"]:
        places.refuse(places.DASK, *works_of(method, counts, flags | {"emit": job.emit}))
        from clusterkit.jobs.on_dask import DaskFiles

        site: OneFile | DaskFiles = DaskFiles(job)
    else:
        site = OneFile(job)
    # The table is read by a model's columns, so the library has yet to check these against them.
    others = "show", "hide", *("columns", "exclude", "categorical") * bool(model)
    with site.loaded() as source:
        if model or not counts:
            # A file of centres may be a pipe, which cannot be read twice.
            own["start"] = model or parse_start(flags["start"], (), source.schema.names)
        k = model.k if model else counts[0] if counts else len(own["start"][0])
        _check_limits(job, method, source, k)
        result = fit(method, source, count, own | {name: flags[name] for name in others})
        site.check_unchanged()
        job.console.end_bar()
        job.console.report(fit_report(result))
        # Files come first, since a reader that closes the pipe ends the command.
        if flags["save_model"]:
            result.model.save(flags["save_model"])
        site.write(result)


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
            from clusterkit.report.plots import result_plot

            self.plot.file.write(result_plot(disclosure, self.plot.kind, self.plot.columns))
        if self.page:
            self.page.write(disclosure, job.flags["typed"], job.console.warnings)
            job.console.report(disclosure_report(disclosure.told(with_rows=True), "The page"))
        if is_workbook:
            names, has_rows = disclosure.told(with_rows=False), job.emit == "rows"
            job.console.report(disclosure_report(names, "The workbook's profile", has_rows))
        elif self.destination.suffix == ".xlsx" and job.emit == result.method.centres:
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


class FitPlot:
    """The plot flags of a command, checked before its work."""

    def __init__(self, job: Job) -> None:
        from clusterkit.report.figures import PlotFile

        self.flags, self.kind = job.flags, job.flags.get("plot_kind") or "clusters"
        self.file = PlotFile(job.flags["plot"])
        self.columns: list[str] | None = None

    def choose_columns(self, table: Table, source: Input) -> None:
        """Here positions count the file's columns, and in the library those of the fit."""
        from clusterkit.report.plots import check_rows, plotted_columns

        check_rows(source.rows, self.kind)
        if typed := self.flags["plot_columns"]:
            chosen = plotted_columns(typed, self.kind, source, table.name, table.names)
            self.columns = [source.schema.names[j] for j in chosen]


def plot_job(job: Job) -> FitPlot | None:
    return FitPlot(job) if job.flags["plot"] else None


def _check_limits(job: Job, method: Method, source: Input, k: int) -> None:
    """Refuse a fit whose outputs are sure to be too large."""
    flags, lines = job.flags, source.rows.n + len(source.placeholders)
    check_confusion_size(k, len(source.truth_names))
    if job.emit == "json":
        check_json_size(lines, k)
    if str(flags["output"]).lower().endswith(".xlsx") and job.emit in PER_ROW:
        check_sheet_size(*_sheet_shape(job, method, source, k))
    if job.archive:
        job.archive.check_size(lines, source.rows.p, k)


def _sheet_shape(job: Job, method: Method, source: Input, k: int) -> tuple[int, int]:
    flags, rows = job.flags, job.header + source.rows.n
    labels = 1 + bool(flags["names"]) + bool(flags.get("silhouette"))
    if job.emit != "rows":
        return rows + len(source.placeholders), labels if job.emit == "idx" else k
    carried = 0 if source.rows.is_sparse else len(source.schema.columns) + len(source.left_out)
    return rows, max(
        carried + labels + k * (method.table == "U"), 4 + k
    )  # the latter for the profile
