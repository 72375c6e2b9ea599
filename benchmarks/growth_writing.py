"""How each writer grows with ten times the rows or columns, and a workbook against pandas.

Times are CPU seconds, from the loaded table to the written file. Memory is the peak that NumPy,
Python and Arrow allocate meanwhile.
"""

import gc
import os
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from contextlib import chdir
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.timing import heading, row, times
from clusterkit.cli.main import run as command
from clusterkit.io.destination import Destination
from clusterkit.io.opening import open_table
from clusterkit.io.writing import write_columns, write_rows

ROWS, COLUMNS = 200, 500
SHAPES = (ROWS, COLUMNS), (10 * ROWS, COLUMNS), (ROWS, 10 * COLUMNS)
OUTPUTS = "csv", "tsv", "csv.gz", "jsonl", "parquet", "arrow", "arrows", "xlsx"
SAVERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "npy": lambda table, path: np.save(path, table.select_dtypes("number").to_numpy()),
}
WORKBOOK_ROWS = 200_000
_POOLS = []  # a pool must outlive its buffers


def table_of(rows: int, columns: int) -> pd.DataFrame:
    """Every tenth column is text."""
    draws = np.random.default_rng(0)
    words = np.array(["north", "south & east", "west, far"])
    return pd.DataFrame(
        {
            f"v{j}": draws.choice(words, rows) if j % 10 == 9 else draws.random(rows).round(6)
            for j in range(columns)
        }
    )


def cpu_seconds(call: Callable[[], object]) -> float:
    gc.collect()
    started = time.process_time()
    call()
    return time.process_time() - started


def peak_bytes(call: Callable[[], object]) -> int:
    usual = pa.default_memory_pool()
    _POOLS.append(pool := pa.proxy_memory_pool(usual))
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)


def _write(output: str, write: Callable[..., None]) -> None:
    with Destination(f"out.{output}").open() as sink:
        write(sink)


def _growth(name: str, writers: list[Callable[..., None]]) -> None:
    """`writers` are for each of the shapes."""
    for output in OUTPUTS:
        calls = [partial(_write, output, write) for write in writers]
        seconds = [min(cpu_seconds(call) for _ in range(2)) for call in calls]
        peaks = list(map(peak_bytes, calls))
        ratios = (f"{times(seconds[j] / seconds[0])}, {times(peaks[j] / peaks[0])}" for j in (1, 2))
        row(name, f".{output}", f"{seconds[0]:.2g} s, {peaks[0] / 1e6:.0f} MB", *ratios)


def _labels(start: int, stop: int) -> dict[str, np.ndarray]:
    return {"cluster": np.arange(start, stop) % 3 + 1}


def _portion(columns: dict[str, np.ndarray], start: int, stop: int) -> dict[str, np.ndarray]:
    return {name: cells[start:stop] for name, cells in columns.items()}


def growth() -> None:
    base = f"{ROWS:,} x {COLUMNS:,}"
    heading("Writers: time, memory", "From", "To", base, "10x the rows", "10x the columns")
    frames = [table_of(*shape) for shape in SHAPES]
    for suffix, save in SAVERS.items():
        tables = []
        for place, frame in enumerate(frames):
            save(frame, f"{place}.{suffix}")
            tables.append(open_table(f"{place}.{suffix}"))
            tables[-1].load()
        _growth(f".{suffix}", [partial(write_rows, table, _labels) for table in tables])
        for table in tables:
            table.close()
    results = [{name: cells.to_numpy() for name, cells in frame.items()} for frame in frames]
    pairs = zip(frames, results, strict=True)
    _growth("results", [partial(write_columns, len(f), partial(_portion, r)) for f, r in pairs])


def workbook() -> None:
    """Ours is the whole command, with its reading, fit and profile. Theirs is `to_excel` alone."""
    heading(
        f"A workbook of {WORKBOOK_ROWS:,} rows by 14", "Writer", "Seconds", "MB", "Against ours"
    )
    table = table_of(WORKBOOK_ROWS, 13)
    table.to_csv("in.csv", index=False)
    flags = "kmeans", "in.csv", "-k", "6", "--start", "plus", "--max-iter", "1000", "-q"
    command([*flags, "-o", "out.csv"])  # compiles
    ours = cpu_seconds(partial(command, [*flags, "-o", "out.xlsx"]))
    row("`clusterkit kmeans -o out.xlsx`", ours, os.path.getsize("out.xlsx") / 1e6, "")
    labelled = pd.read_csv("out.csv")
    for engine in ("xlsxwriter", "openpyxl"):
        theirs = cpu_seconds(partial(labelled.to_excel, "peer.xlsx", index=False, engine=engine))
        size = os.path.getsize("peer.xlsx") / 1e6
        row(f"`to_excel`, {engine}", theirs, size, times(theirs / ours))


def run() -> None:
    with tempfile.TemporaryDirectory() as name, chdir(name):
        growth()
        workbook()
