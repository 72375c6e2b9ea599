"""The plot flags of a command: checked before its work, drawn after it."""

from clusterkit.data.input import Input
from clusterkit.evaluate.disclosure import Disclosure
from clusterkit.io.table import Table
from clusterkit.jobs.job import Job
from clusterkit.report.figures import PlotFile
from clusterkit.report.plots import check_rows, plotted_columns, result_plot


class FitPlot:
    def __init__(self, job: Job) -> None:
        self.flags, self.kind = job.flags, job.flags.get("plot_kind") or "clusters"
        self.file = PlotFile(job.flags["plot"])
        self.columns: list[str] | None = None

    def choose_columns(self, table: Table, source: Input) -> None:
        """Here positions count the file's columns, and in the library those of the fit."""
        check_rows(source.rows, self.kind)
        if typed := self.flags["plot_columns"]:
            chosen = plotted_columns(typed, self.kind, source, table.name, table.names)
            self.columns = [source.schema.names[j] for j in chosen]

    def draw(self, disclosure: Disclosure) -> None:
        self.file.write(result_plot(disclosure, self.kind, self.columns))
