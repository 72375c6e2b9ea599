"""What every command does around its own work: check the flags, open the input, name bad lines."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from functools import partial
from typing import Any

from clusterkit import options
from clusterkit.data.input import Input
from clusterkit.data.random_stream import DRAWN_SEEDS, as_stream
from clusterkit.errors import DataWarning, OptionError, warn
from clusterkit.events import Progress
from clusterkit.io.blocks import limit_threads
from clusterkit.io.columns import Finder
from clusterkit.io.destination import Destination, Sink, refuse_headless, suffix_of
from clusterkit.io.guard import (
    Role,
    Watch,
    is_same_file,
    keep_format,
    refuse_lossy_rewrite,
    refuse_overwrites,
)
from clusterkit.io.guess.file_kind import is_picture
from clusterkit.io.intake import is_model_file
from clusterkit.io.opening import load_table, open_table
from clusterkit.io.table import Features, Table
from clusterkit.io.writing import prepare_rows
from clusterkit.options import ColumnRequest, PrepareOptions, ReadOptions
from clusterkit.report.console import Console
from clusterkit.report.summary import columns_report
from clusterkit.saving.outputs import write_table
from clusterkit.support.arrays import Columns
from clusterkit.support.memory import Workspace
from clusterkit.vocabulary import as_flag

type Given = dict[str, Any]
_MOST_WARNINGS = 20
TABLE_FLAGS = "output_format", "no_output_header"


class Job:
    """`flags` are those of a command. All that can be checked without the data is checked here."""

    def __init__(self, flags: Given) -> None:
        self.flags, self.source = flags, flags["source"]
        self.console = Console("off" if flags["quiet"] else flags["display"])
        self.threads = options.thread_count(flags["threads"])
        limit_threads(self.threads)
        self.workspace = Workspace(options.byte_size(flags["max_memory"]))
        self.reading = ReadOptions.of(flags)
        self.request = ColumnRequest.of(flags)
        if "missing" in flags:
            preparing = PrepareOptions.of(flags)
            preparing.check_distance(flags.get("distance") or "euclidean")
        self.stream = as_stream(flags.get("seed", 0))
        self.header = not flags["no_output_header"]
        self.emit = flags.get("emit") or "rows"
        if not flags.get("emit") and "save" in flags and suffix_of(flags["output"]) == ".json":
            self.emit = "json"
        for name in filter(flags.get, TABLE_FLAGS) if self.emit == "json" else ():
            raise OptionError(f"{as_flag(name)} is for tables, not for JSON; leave it out")
        self._destination: Destination | None = None
        self._types: list[Any] | None = None
        # Rows would scroll the report off the screen.
        self.is_report_only = sys.stdout.isatty() and not any(
            map(flags.get, ("emit", "output", *TABLE_FLAGS))
        )
        if (flags.get("plot_kind") or flags.get("plot_columns")) and not flags["plot"]:
            raise OptionError("--plot-kind and --plot-columns need --plot FILE")
        self.archive = None
        if flags.get("save"):
            from clusterkit.saving.outputs import Archive

            self.archive = Archive(flags["save"])
        # Only the labelled rows can stand in for the input, and not every command writes those.
        self.replaces_input = (
            "emit" in flags
            and self.emit == "rows"
            and not flags["output_format"]
            and not flags.get("scheduler")
            and is_same_file(self.source, flags["output"])
        )
        self.protect([self.source])

    def protect(self, inputs: Sequence[str | None], parts: Sequence[str] = ()) -> None:
        """Keep every output, and the `parts` that workers write, off the inputs. Watch those."""
        flags = self.flags
        output = None if self.replaces_input else flags["output"]
        saved = self.archive.files if self.archive else []
        others: list[Role] = [("--save", path) for path in saved]
        others += [("--save-model", flags.get("save_model")), ("--plot", flags.get("plot"))]
        others += [("--report", flags.get("report"))]
        read = [("INPUT", path) for path in inputs]
        read += [("MODEL", flags["model"])] if "model" in flags else []
        refuse_overwrites(read, [*(("-o", path) for path in (output, *parts)), *others])
        if os.path.isfile(flags.get("start") or "") and self.emit not in ("C", "center"):
            refuse_overwrites([("--start", flags["start"])], [("-o", output)])
        if is_model_file(flags.get("start")):  # which only a newer model may replace
            refuse_overwrites(
                [("--start", flags["start"])], [r for r in others if r[0] != "--save-model"]
            )
        for part in () if self.header else parts:
            refuse_headless(suffix_of(part))
        self.watch = Watch(inputs)

    def destination(self) -> Destination:
        destination = Destination(self.flags["output"], self.flags["output_format"])
        if self.emit == "json":
            destination.check_json()
        else:
            can_save = "save" in self.flags and not self.flags["scheduler"]
            destination.check_table(can_save and not is_picture(self.source))
        if not self.header:
            refuse_headless(destination.suffix)
        self._destination = destination
        return destination

    @contextmanager
    def writing(self, table: Table, destination: Destination) -> Iterator[Sink]:
        """The last use of `table`. If the output replaces it, nothing of it may be lost."""
        positions = Finder(table.name, table.names).select(self.request.hide or (), "--hide")
        hidden = {table.names[at] for at in positions}
        if self.replaces_input and self._types is None:  # otherwise `loaded` has seen to it
            keep_format(table, destination)
        with destination.open() as sink:
            sink.title, sink.types, sink.hidden = self.emit, self._types, hidden
            yield sink
            if self.replaces_input:
                refuse_lossy_rewrite(table, self.header)
                self.watch.check(by_name=True)
                table.close()  # Windows does not replace an open file

    @property
    def preparing(self) -> Given:
        return {field.name: self.flags.get(field.name) for field in fields(PrepareOptions)}

    def keywords(self, *own: str) -> Given:
        """These flags, and those that every fitting function takes."""
        given = {name: self.flags[name] for name in own}
        return {**given, **self.preparing, "seed": self.stream, "display": self.console}

    def introduce(self, source: Input, features: Features) -> None:
        schema, n = source.schema, source.rows.n
        self.console.report(columns_report(source.name, n, schema, source.left_out, source.notes))
        warn_of_input(features.warnings)
        self.say_seed()

    def say_seed(self) -> None:
        if str(self.flags.get("seed")).lower() in DRAWN_SEEDS:
            self.console.write(
                f"Seed {self.stream.seed}; repeat this run with --seed {self.stream.seed}"
            )

    @contextmanager
    def loaded(self) -> Iterator[tuple[Table, Input]]:
        """The input, read. A faulty row inside the block is reported by its line."""
        with self.console.active(), open_table(self.source, self.reading, self.workspace) as table:
            table.on_rows = lambda rows: self.console.progress(
                Progress(f"Read {rows:,} rows", 0, None)
            )
            source, features = load_table(table, self.request, self.threads, self.workspace)
            if "emit" in self.flags and self.emit == "rows" and not self.is_report_only:
                self._prepare_rows(table, features.names)
            source.reopen, source.locate = partial(nullcontext, table), table.locate
            self.introduce(source, features)
            with source.naming_lines():
                yield table, source

    def _prepare_rows(self, table: Table, clustered: list[str]) -> None:
        """So that no fit is made for rows that cannot be written."""
        destination = self._destination or self.destination()
        if self.replaces_input:
            keep_format(table, destination)
            refuse_lossy_rewrite(table, self.header)
        names = self.flags["names"] or ""
        self._types = prepare_rows(table, destination.suffix, self.header, clustered, names)

    def write_summary(self, columns: Columns, destination: Destination) -> None:
        """The table of `evalclusters` or `compare`, unless the report on a terminal shows it."""
        self.watch.check()
        if self.is_report_only:
            self.explain_missing_rows("this table as CSV")
            return
        with destination.open() as sink:
            sink.title = "summary"
            write_table(columns, sink, self.header)

    def explain_missing_rows(self, what: str) -> None:
        self.console.write(f"\nTo get {what}, add -o FILE or pipe the output.")


def warn_of_input(messages: list[str]) -> None:
    """A folder of a thousand files may have something in each."""
    for message in messages[:_MOST_WARNINGS]:
        warn(DataWarning(message))
    if rest := messages[_MOST_WARNINGS:]:
        warn(DataWarning(f"and {len(rest):,} more about the input"))
