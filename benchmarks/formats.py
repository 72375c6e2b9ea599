"""Each input format and each `--emit`, against pandas and SciPy. Start-up is left out."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat, savemat

import clusterkit as ck
from benchmarks.datasets import frame, write_csv
from benchmarks.timing import heading, row, timed, times
from clusterkit.arrays import Floats
from clusterkit.report.outputs import results_of, write_output
from clusterkit.tables import Destination, open_table, write_rows

_SHEET_ROWS = 1_048_575
# How to write each format, and the quickest usual way to read it.
FORMATS = {
    "csv": (write_csv, pd.read_csv),
    "csv.gz": (
        lambda X, path: frame(X).to_csv(
            path, index=False, compression={"method": "gzip", "compresslevel": 1}
        ),
        pd.read_csv,
    ),
    "txt": (
        lambda X, path: np.savetxt(path, X, "%15.7e"),
        lambda path: pd.read_csv(path, sep=r"\s+"),
    ),
    "parquet": (lambda X, path: frame(X).to_parquet(path), pd.read_parquet),
    "xlsx": (
        lambda X, path: frame(X).to_excel(path, index=False),
        lambda path: pd.read_excel(path, engine="calamine"),
    ),
    "npy": (lambda X, path: np.save(path, X), np.load),
    "mat": (lambda X, path: savemat(path, {"X": X}), lambda path: loadmat(path)["X"]),
}


def _cell(ours, peer) -> str:
    seconds = timed(ours)[0]
    return f"{times(timed(peer)[0] / seconds)}; {seconds:.2g}"


def _reading(suffix: str, X: Floats, folder: Path) -> str:
    if suffix == "xlsx" and len(X) > _SHEET_ROWS:
        return "too long for a sheet"
    path, (write, read) = folder / f"in.{suffix}", FORMATS[suffix]
    write(X, path)

    def ours() -> None:
        with open_table(str(path)) as table:
            table.load()

    return _cell(ours, lambda: np.ascontiguousarray(read(path)))


def _writing(emit: str, X: Floats, folder: Path) -> str:
    result = (
        ck.fcm(X, 4, start="random", max_iter=3) if emit == "U" else ck.kmeans(X, 4, max_iter=3)
    )
    tables = {"idx": "IDX", "rows": "IDX", "json": "D"}
    values = getattr(result, tables.get(emit, emit))
    given = frame(X) if emit == "rows" else pd.DataFrame()

    def peer() -> None:
        if emit == "json":
            json.dumps([output.tolist() for output in result])
        else:
            new = pd.DataFrame(values.T if emit == "U" else values)
            pd.concat([given, new], axis=1).to_csv(os.devnull, index=False)

    with open_table(str(write_csv(X, folder / "in.csv"))) as table:
        table.load()

        def ours() -> None:
            with Destination(os.devnull).open() as sink:
                if emit == "rows":
                    write_rows(table, results_of(result, emit), sink)
                else:
                    write_output(result, emit, sink)

        return _cell(ours, peer)


def run(sets: list[Floats], folder: Path) -> None:
    heading(
        "Formats: against pandas or SciPy; our seconds", "Work", *(f"{len(X):,} rows" for X in sets)
    )
    for suffix in FORMATS:
        row(f"read .{suffix}", *(_reading(suffix, X, folder) for X in sets))
    for emit in ("rows", "idx", "C", "D", "U", "json"):
        row(f"--emit {emit}", *(_writing(emit, X, folder) for X in sets))
