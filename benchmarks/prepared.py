"""Default fits on prepared rows, against `refine`. TABLES=FOLDER adds that folder's CSV files."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets

import clusterkit as ck
from benchmarks.datasets import pixels
from benchmarks.timing import heading, row, timed

COUNTS = range(3, 11)
NEAR = 1.002


def _tables() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    for name in ("iris", "wine", "breast_cancer", "diabetes", "digits"):
        yield name, getattr(datasets, f"load_{name}")().data, {}
    yield "pixels", pixels()[::9], {}
    for path in sorted(Path(os.environ.get("TABLES", os.devnull)).glob("*.csv")):
        yield path.stem, path, {"categorical": "auto", "log": "auto", "missing": "median"}


def run(distance: str = "sqeuclidean") -> None:
    title = (
        f"Standardized tables, k = 3 to 10: fits within 0.2% of refine's total, of {len(COUNTS)}"
    )
    heading(title, "Table", "Default", "Its worst", "MATLAB's start", "Default (s)", "refine (s)")
    every = []
    for name, X, options in _tables():
        prepared = ck.kmeans(X, 2, standardize=True, **options).working().rows
        X, figures = prepared.take(np.arange(prepared.n)), []
        for k in COUNTS:
            # Filling no gaps changes no row, but counts as preparing them.
            fit = partial(ck.kmeans, X, k, distance=distance, missing="mean")
            seconds, ours = timed(fit, 0.01)
            longer, best = timed(partial(fit, refine=True), 0.01)
            figures.append(
                [ours.total / best.total, ours.replicates[0].total / best.total, seconds, longer]
            )
        ours, plain, seconds, longer = np.array(figures).T
        every += list(ours < NEAR)
        near = (int((ratios < NEAR).sum()) for ratios in (ours, plain))
        shape = f"{name} {len(X):,} x {X.shape[1]}"
        row(shape, next(near), f"{ours.max() - 1:+.2%}", next(near), seconds.mean(), longer.mean())
    print(f"\nIn all: {np.mean(every):.1%} of {len(every)} fits.")
