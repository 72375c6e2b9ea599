"""What every command does around its own work: check the flags, open the input, name bad lines."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import click

from clusterkit import options
from clusterkit.cli.console import Console
from clusterkit.errors import DataError, OptionError, RowError
from clusterkit.events import Progress
from clusterkit.inputs import Input, local_input
from clusterkit.memory import Workspace
from clusterkit.report import summary
from clusterkit.report.outputs import write_table
from clusterkit.stream import rng
from clusterkit.tables import (
    ColumnRequest,
    Columns,
    Destination,
    Features,
    ReadOptions,
    Table,
    limit_threads,
    open_table,
)

Flags = dict[str, Any]


class Job:
    """`flags` are Click's parameters. All that can be checked without the data is checked here."""

    def __init__(self, flags: Flags) -> None:
        self.flags, self.source = flags, flags["source"]
        if (
            self.source in (None, "-")
            and not flags.get("scheduler")
            and (not sys.stdin or sys.stdin.isatty())
        ):
            raise click.exceptions.NoArgsIsHelpError(click.get_current_context())
        self.console = Console("off" if flags["quiet"] else flags["display"])
        self.threads = options.thread_count(flags["threads"])
        limit_threads(self.threads)
        self.workspace = Workspace(options.byte_size(flags["max_memory"]))
        self.reading = ReadOptions(
            **{field.name: flags[field.name] for field in fields(ReadOptions)}
        )
        self.request = ColumnRequest(*map(flags.get, ("columns", "exclude", "weights", "truth")))
        self.stream = rng(flags.get("seed", 0))
        self.header = not flags["no_output_header"]
        self.emit = flags.get("emit") or "rows"
        if (
            not flags.get("emit")
            and "save" in flags
            and str(flags["output"]).lower().endswith(".json")
        ):
            self.emit = "json"
        # Rows would scroll the report off the screen.
        self.is_report_only = sys.stdout.isatty() and not (flags.get("emit") or flags["output"])
        if (flags.get("plot_kind") or flags.get("plot_columns")) and not flags["plot"]:
            raise OptionError("--plot-kind and --plot-columns need --plot FILE")
        self._refuse_overwrites()

    def _refuse_overwrites(self) -> None:
        files = {"MODEL": self.flags.get("model"), "INPUT": self.source, "-o": self.flags["output"]}
        files |= {
            f"--{name}": self.flags.get(name.replace("-", "_"))
            for name in ("save", "save-model", "plot")
        }
        seen: dict[str, str] = {}
        for role, path in files.items():
            if path not in (None, "-", os.devnull):
                other = seen.setdefault(os.path.realpath(path), role)
                if other != role and (other, role) != ("INPUT", "-o"):
                    raise OptionError(f"{role} would overwrite {other} ({path}); give another name")

    def destination(self) -> Destination:
        destination = Destination(self.flags["output"])
        if self.emit != "json":
            destination.check_table()
        elif destination.suffix in (".parquet", ".tsv", ".mat", ".xlsx"):
            raise OptionError(f"--emit json cannot go into a {destination.suffix} file")
        return destination

    @property
    def preparing(self) -> Flags:
        return {field.name: self.flags[field.name] for field in fields(options.PrepareOptions)}

    def shared_keywords(self) -> Flags:
        """The flags that every fitting function takes."""
        return {**self.preparing, "seed": self.stream, "display": self.console}

    def introduce(self, name: str, rows: int, features: Features) -> None:
        self.console.report(
            summary.columns_report(name, rows, features.names, features.left_out, features.notes)
        )
        if str(self.flags.get("seed")).lower() == "random":
            self.console.write(
                f"Seed {self.stream.seed}; repeat this run with --seed {self.stream.seed}"
            )

    @contextmanager
    def loaded(self) -> Iterator[tuple[Table, Features, Input]]:
        """The input, read. A faulty row inside the block is reported by its line."""
        with self.console.active(), open_table(self.source, self.reading, self.workspace) as table:
            table.on_rows = lambda rows: self.console.progress(
                Progress(f"Read {rows:,} rows", 0, None)
            )
            features = table.load(self.request)
            source = local_input(
                features.values, features.weights, features.names, self.threads, self.workspace
            )
            source.truth = features.truth
            self.introduce(table.name, source.rows.n, features)
            with located(table.locate, features.names):
                yield table, features, source

    def write_summary(self, columns: Columns, destination: Destination) -> None:
        """The table of `evalclusters` or `compare`, unless the report on a terminal shows it."""
        if self.is_report_only:
            self.explain_missing_rows("this table as CSV")
            return
        with destination.open() as sink:
            write_table(columns, sink, self.header)

    def explain_missing_rows(self, what: str) -> None:
        self.console.write(f"\nTo get {what}, add -o FILE or pipe the output.")


@contextmanager
def located(locate: Callable[[int, str | None], str], names: list[str]) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        column = None if error.column is None else names[error.column]
        raise DataError(f"{locate(error.row, column)}: {error.problem}") from None
