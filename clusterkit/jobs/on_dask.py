"""`--scheduler`: the same commands on Dask. Workers read and write the files themselves."""

import bisect
import logging
import os
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from clusterkit import places
from clusterkit.api.results import Model, Result
from clusterkit.data.input import Input, located
from clusterkit.errors import DataError, FitError, OptionError
from clusterkit.io.byte_source import READ_ONLY_PACKINGS, SUFFIXES
from clusterkit.io.destination import Destination, names_a_format, suffix_of
from clusterkit.io.folders import Part, find_parts
from clusterkit.io.formats.matrices import SparseTable
from clusterkit.io.opening import open_table, table_input
from clusterkit.io.table import Features
from clusterkit.io.writing import write_columns, write_rows
from clusterkit.jobs.job import Job
from clusterkit.jobs.predicting import Tally, score
from clusterkit.options import ColumnRequest, ReadOptions
from clusterkit.saving.outputs import PER_ROW, make_folder, row_results, write_output
from clusterkit.support.arrays import Ints

try:
    import dask.config
    import distributed
    from dask.delayed import delayed
    from distributed.comm.core import CommClosedError

    from clusterkit.data.dask_rows import check_cluster, in_order
    from clusterkit.io.dask_intake import on_workers, table_blocks
except ImportError:
    raise OptionError("--scheduler needs Dask; install clusterkit with its dask extra") from None

_CONNECT_SECONDS, _WORKER_SECONDS = 4, 30


class Files:
    """The input files, and where each one's output goes. Workers must see the same paths."""

    def __init__(self, job: Job) -> None:
        if job.source in (None, "-"):
            raise OptionError("--scheduler needs a folder or a glob of files, not standard input")
        self.inputs = find_parts(job.source)
        self.outputs: list[str] = []
        if job.emit in PER_ROW and not job.is_report_only:
            if job.flags["output_format"]:
                raise OptionError(
                    "with --scheduler, each file keeps its format; drop --output-format"
                )
            self._plan_outputs(job.flags["output"], job.emit)
            if Path(job.flags["output"]).resolve().is_relative_to(Path(job.source).resolve()):
                raise OptionError("-o lies inside the input folder, so a later run would read it")
        if job.flags["hide"] and any(suffix_of(path) == ".xlsx" for path in self.outputs):
            places.refuse_as(places.DASK, "--hide in a workbook")
        # After a worker is lost its files are read again, so they must stay as they were.
        job.protect([part.path for part in self.inputs], self.outputs)

    def _plan_outputs(self, folder: str | None, emit: str) -> None:
        name = (folder or "-").lower()
        is_file = name.endswith(SUFFIXES) or names_a_format(os.path.splitext(name)[1])
        if folder is None or folder == "-" or (is_file and not os.path.isdir(folder)):
            raise OptionError(
                f"with --scheduler, the workers write --emit {emit} as a file for each input; "
                "give -o FOLDER"
            )
        names = [_output_name(part.name) for part in self.inputs]
        for name, uses in Counter(names).items():
            if uses > 1:
                raise OptionError(f"two inputs would both be written as {name}; rename one")
        self.outputs = [os.path.join(os.path.abspath(folder), name) for name in names]
        Destination(os.path.join(folder, "part") if os.path.exists(folder) else folder.rstrip("/"))


def _output_name(name: str) -> str:
    """The input's, unless that promises a format that is not written."""
    stem, suffix = os.path.splitext(name)
    if suffix.lower() in READ_ONLY_PACKINGS:
        return _output_name(stem + ".gz")
    if suffix.lower() == ".gz":
        return _output_name(stem) + suffix
    is_written = suffix.lower() in (*SUFFIXES, ".xlsx", ".json")
    return stem + ".csv" if names_a_format(suffix.lower()) and not is_written else name


def _local_cluster(workers: int) -> Any:
    # Dask's own setting has workers fetch fresh pages for every temporary array.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    # Ctrl-C reaches the workers too. Ignoring it is inherited, so they leave it to this process.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
    finally:
        signal.signal(signal.SIGINT, handler)


@contextmanager
def _connected(job: Job) -> Iterator[Any]:
    address = job.flags["scheduler"]
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        target = (
            stack.enter_context(_local_cluster(job.threads))
            if address.lower() == "local"
            else address
        )
        try:
            client = stack.enter_context(distributed.Client(target, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise FitError(
                f"cannot reach a Dask scheduler at {address} ({error}); check that it is running"
            ) from None
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise FitError(f"the Dask scheduler at {address} has no workers") from None
        try:
            check_cluster(client)
            yield client
        except (
            distributed.KilledWorker,
            distributed.CancelledError,
            CommClosedError,
            ImportError,
        ) as error:
            raise FitError(f"the Dask cluster at {address} failed: {error}") from None


def _load(reading: ReadOptions, part: Part, request: ColumnRequest) -> Features | None:
    with open_table(part.path, reading) as table:
        if not table.first_block():
            return None
        if isinstance(table, SparseTable):
            places.refuse_as(places.DASK, "a sparse matrix")
        features = part.keys.load(table, request)
        return replace(features, warnings=part.named(features.warnings))


def _locate(
    reading: ReadOptions, part: Part, request: ColumnRequest, row: int, column: str | None
) -> str:
    with open_table(part.path, reading) as table:
        part.keys.load(table, request)  # finds any summary lines
        return table.locate(row, column)


def _destination(path: str) -> Destination:
    make_folder(os.path.dirname(path))
    return Destination(path)


@dataclass(frozen=True)
class _Task:
    part: Part
    output: str
    placeholders: Ints


def _write(
    task: _Task,
    block: Any,
    labels: Any,
    *,
    model: Model,
    emit: str,
    reading: ReadOptions,
    header: bool,
) -> None:
    results, n = row_results(emit, model, block[0].__getitem__, lambda: labels), len(block[0])
    with _destination(task.output).open() as sink:
        if emit != "rows":
            write_columns(n, results, sink, header=header, placeholders=task.placeholders)
            return
        with open_table(task.part.path, reading) as table:
            levels = model.schema.levels
            stored = task.part.keys.stored(table, model.columns, levels)
            table.load(ColumnRequest(exact=stored, levels=levels))
            write_rows(table, results, sink, header)


class DaskFiles:
    """As `fit_job.OneFile`, for rows that lie on the workers."""

    def __init__(self, job: Job) -> None:
        self.job, self.files = job, Files(job)
        self.destination = None if job.emit in PER_ROW else job.destination()

    @contextmanager
    def loaded(self) -> Iterator[Input]:
        job, inputs = self.job, self.files.inputs
        with job.console.active(), _connected(job) as self.client:
            load = partial(_load, job.reading)
            blocks, features, self.placeholders = table_blocks(
                self.client, inputs, load, job.request
            )
            self.rows, self.used = on_workers(self.client, blocks)
            source = table_input(f"{job.source} ({len(inputs):,} files)", self.rows, features)
            job.introduce(source, features)
            with located(self._locate, features.names):
                yield source

    def _locate(self, row: int, column: str | None) -> str:
        firsts = self.rows.shards.firsts
        shard = bisect.bisect_right(firsts, row) - 1
        part, line = self.files.inputs[self.used[shard]], row - firsts[shard]
        find = partial(_locate, self.job.reading, part, replace(self.job.request, is_share=True))
        task = self.client.submit(find, line, column)
        return str(in_order(self.client, [task])[0])

    def check_unchanged(self) -> None:
        self.job.watch.check(by_name=bool(self.files.outputs))

    def write(self, result: Result) -> None:
        job, files = self.job, self.files
        if self.destination:
            with self.destination.open() as sink:
                write_output(result, job.emit, sink, job.header)
        elif files.outputs:
            write = partial(
                _write, model=result.model, emit=job.emit, reading=job.reading, header=job.header
            )
            tasks = [
                delayed(_Task(files.inputs[place], files.outputs[place], lines), traverse=False)
                for place, lines in zip(self.used, self.placeholders, strict=True)
            ]
            labels: Any = result.IDX  # a Dask array here
            calls = map(
                delayed(write), tasks, self.rows.shards.blocks, labels.to_delayed(), strict=True
            )
            in_order(self.client, self.client.compute(list(calls)))
        else:
            job.console.write("\nTo get the labelled rows, add -o FOLDER.")


def _score(
    part: Part, output: str, *, model: Model, emit: str, reading: ReadOptions, header: bool
) -> Tally | None:
    with open_table(part.path, reading) as table:
        if not table.first_block():
            return None
        with _destination(output).open() as sink:
            tally = score(table, model, emit, sink, header, threads=1, keys=part.keys)
        return replace(tally, warnings=part.named(tally.warnings))


def predict_on_dask(job: Job, model: Model) -> Tally:
    files = Files(job)
    outputs = files.outputs or [os.devnull] * len(files.inputs)
    task = partial(_score, model=model, emit=job.emit, reading=job.reading, header=job.header)
    with _connected(job) as client:
        tallies = [
            tally
            for tally in in_order(client, client.map(task, files.inputs, outputs, pure=False))
            if tally
        ]
    if not tallies:
        raise DataError(f"{job.source} has no rows of data")
    total: Tally = reduce(Tally.__add__, tallies)
    return total
