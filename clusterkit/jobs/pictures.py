"""The course of `kmeans`, `fcm` and `predict` when the input is a picture."""

import math
import os
import sys
from collections.abc import Sequence

from clusterkit import places
from clusterkit.api.results import Model
from clusterkit.api.segmenting import fit_picture, label_picture, settled
from clusterkit.errors import OptionError
from clusterkit.io.formats.sheets import check_sheet_size
from clusterkit.jobs.job import TABLE_FLAGS, Given, Job
from clusterkit.method import Method
from clusterkit.pictures.picture import Canvas
from clusterkit.pictures.picture_files import SUFFIXES, PictureFile, read_picture, suffix_for
from clusterkit.pictures.segmentation import cluster_colours
from clusterkit.report.figures import PlotFile
from clusterkit.report.segments import Segments, picture_report
from clusterkit.report.summary import votes_report
from clusterkit.saving.outputs import write_output, write_table
from clusterkit.support.arrays import Ints
from clusterkit.vocabulary import as_flag


class PictureJob:
    def __init__(self, job: Job, tables: Sequence[str], model: Model | None, most: int) -> None:
        """`tables` are the values of --emit that can be written as tables, `idx` aside.

        `most` is the number of clusters, as far as is known before the fit.
        """
        places.refuse(places.PICTURE, *places.asked(job.flags))
        self.job, output = job, job.flags["output"]
        is_picture = os.path.splitext(output or "")[1].lower() in SUFFIXES
        self._check_emit(tables, is_picture)
        self.table = None if is_picture or job.emit == "rows" else job.destination()
        for name in () if self.table else TABLE_FLAGS:
            if job.flags[name]:
                raise OptionError(f"{as_flag(name)} is for writing a table; leave it out")
        self.picture = settled(read_picture(job.source, job.threads), job.reading.na, model)
        self.canvas = Canvas(self.picture, job.emit == "idx", most)
        self.file = PictureFile(output, self.canvas) if is_picture else None
        if output and not (self.file or self.table):
            raise OptionError(f"to get a picture, give -o a {suffix_for(self.canvas)} file")
        if self.table and self.table.suffix == ".xlsx" and job.emit == "idx":
            check_sheet_size(job.header + math.prod(self.picture.shape), 1)
        job.console.report(picture_report(self.picture))

    def _check_emit(self, tables: Sequence[str], is_picture: bool) -> None:
        job, output = self.job, self.job.flags["output"]
        if job.emit not in ("rows", "idx", *tables):
            problem = f"--emit {job.emit} cannot be written from a picture"
            raise OptionError(f"{problem}; try --emit idx -o labels.tif")
        if job.emit in tables and is_picture:
            raise OptionError(f"--emit {job.emit} is a table; give -o a .csv file")
        if job.replaces_input:
            raise OptionError(f"-o would overwrite INPUT ({output}); give another name")

    def segments(self, labels: Ints, model: Model) -> Segments:
        """Reported at once."""
        colours = cluster_colours(self.picture, labels, model)
        segments = Segments(self.picture, labels, model, colours)
        self.job.console.report(segments.report())
        return segments

    def write(self, segments: Segments) -> None:
        job, labels, model = self.job, segments.labels, segments.model
        if self.file:
            self.file.write(labels, segments.colours)
            if job.emit == "idx" and model.k < 64:
                self._remark(f"The pixels hold 1 to {model.k}, so viewers show them dark.")
        elif self.table and (self.table.path or not sys.stdout.isatty()):
            with self.table.open() as sink:
                columns = model.with_names({"cluster": labels.ravel(order="F")})
                write_table(columns, sink, job.header)
        else:
            name = f"FILE{suffix_for(self.canvas)}"
            self._remark(f"To get the picture, add -o {name}; with --emit idx, its clusters.")

    def _remark(self, text: str) -> None:
        self.job.console.report(iter(["", text]))


def fit_on_picture(
    job: Job, method: Method, counts: list[int], keywords: Given, model: Model | None
) -> None:
    flags, tables = (
        job.flags,
        [name for name in method.outputs if name not in ("IDX", method.table)],
    )
    plot = flags["plot"] and PlotFile(flags["plot"])
    with job.console.active():
        run = PictureJob(job, tables, model, model.k if model else max(counts, default=1))
        job.say_seed()
        count, keywords = flags[method.count_name], keywords | job.keywords("threads", "max_memory")
        labels, result = fit_picture(run.picture, method, count, model, flags["smooth"], keywords)
        job.console.end_bar()
        job.console.report(votes_report(result))
        segments = run.segments(labels, result.model)
        if flags["save_model"]:
            result.model.save(flags["save_model"])
        if plot:
            plot.write(segments.plot(result.title))
        if run.table and job.emit != "idx":
            with run.table.open() as sink:
                write_output(result, job.emit, sink, job.header)
        else:
            run.write(segments)


def predict_on_picture(job: Job, model: Model) -> None:
    with job.console.active():
        run = PictureJob(job, (), model, model.k)
        labels = label_picture(run.picture, model, job.threads, job.workspace)
        run.write(run.segments(labels, model))
