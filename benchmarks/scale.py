"""Memory, and data larger than it."""

import filecmp
import tempfile
from pathlib import Path

import numpy as np

import clusterkit as ck
from benchmarks.datasets import mixture, start_for, write_csv
from benchmarks.timing import CLUSTERKIT, heading, row, timed, watched


def _many_clusters(folder: Path) -> None:
    source = write_csv(mixture(1_000_000, 2, 1000), folder / "in.csv")
    heading("Peak anonymous memory, 1,000,000 x 2", "Command", "MB")
    for flags in ("kmeans -k 1000", "fcm -c 1000 --max-iter 2 --start random --emit idx"):
        row(flags, f"{watched(CLUSTERKIT, *flags.split(), source, '-q')[1]:.0f}")


def _past_memory(folder: Path) -> None:
    X = mixture(12_000_000, 12, 8)
    write_csv(X, folder / "in.csv")
    np.save(folder / "in.npy", X)
    heading(
        "12,000,000 x 12 with --max-memory 512MB",
        "Command",
        "Peak MB",
        "MB without",
        "Time against without",
        "Same bytes",
    )
    for name, flags in (
        ("in.csv", "kmeans -k 8"),
        ("in.npy", "kmeans -k 8 --standardize --emit idx"),
        ("in.csv", "fcm -c 4 --exponent 1.5 --emit idx"),
    ):
        command = CLUSTERKIT, *flags.split(), folder / name, "-q", "-o"
        free = watched(*command, folder / "free.csv")
        held = watched(*command, folder / "held.csv", "--max-memory", "512MB")
        same = filecmp.cmp(folder / "free.csv", folder / "held.csv", shallow=False)
        row(
            f"{flags} {name}",
            f"{held[1]:.0f}",
            f"{free[1]:.0f}",
            f"{held[0] / free[0]:.2f} ({held[0]:.0f} s)",
            same,
        )
    mapped, start = np.load(folder / "in.npy", mmap_mode="r"), start_for(X, 8)
    heading(
        "Time per iteration, mapped from a file",
        "Method",
        "1,200,000 rows (ms)",
        "12,000,000 rows (ms)",
        "Ratio",
    )
    for method, options in ((ck.kmeans, {}), (ck.fcm, {"min_improvement": 0})):
        each = []
        for rows in (mapped[:1_200_000], mapped):
            settings = {"start": start, "max_iter": 15, "max_memory": "512MB", **options}
            seconds, result = timed(lambda f=method, X=rows, s=settings: f(X, **s), budget=4)
            each.append(1000 * seconds / result.iterations)
        row(method.__name__, *each, each[1] / each[0])


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _many_clusters(Path(folder))
        _past_memory(Path(folder))
