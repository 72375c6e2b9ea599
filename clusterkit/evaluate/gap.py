"""The gap statistic (Tibshirani, Walther and Hastie 2001), drawn in MATLAB's order."""

from collections.abc import Callable, Iterator

import numpy as np

from clusterkit.arrays import Floats
from clusterkit.dataset import Dataset
from clusterkit.events import Listener, Progress
from clusterkit.rows.local import local
from clusterkit.stream import Stream

REFERENCE_SETS = 100


def expected_log_totals(
    data: Dataset,
    counts: list[int],
    total_of: Callable[[Dataset, int], float],
    stream: Stream,
    listen: Listener,
) -> tuple[Floats, Floats]:
    """For each count, the mean log total of structureless data, and its standard error."""
    totals = np.empty((REFERENCE_SETS, len(counts)))
    for number, reference in enumerate(_references(data, stream)):
        listen(Progress("Clustering reference sets", number, REFERENCE_SETS))
        totals[number] = [
            total_of(reference, k) if reference.distinct_rows(k) == k else 0 for k in counts
        ]
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(totals)
        return logs.mean(axis=0), logs.std(axis=0) * np.sqrt(1 + 1 / REFERENCE_SETS)


def _references(data: Dataset, stream: Stream) -> Iterator[Dataset]:
    """Rows drawn evenly from the box of the data's principal-component scores."""
    rows = local(data.rows, "the gap statistic")
    if rows.weights is not None:
        rows = rows.like(rows.X[rows.weights > 0], rows.weights[rows.weights > 0])
    mean = rows.X.mean(axis=0)
    _, _, axes = np.linalg.svd(np.linalg.qr(rows.X - mean, mode="r"), full_matrices=False)
    scores = (rows.X - mean) @ axes.T
    low, high = scores.min(axis=0), scores.max(axis=0)
    for _ in range(REFERENCE_SETS):
        X = (low + (high - low) * stream.rand(rows.n, len(axes))) @ axes + mean
        X = X.round().clip(0, 1) if data.distance.name == "hamming" else data.distance.prepare(X)
        yield data.with_rows(rows.like(np.ascontiguousarray(X), rows.weights))


def within_one_error(gaps: Floats, errors: Floats) -> int:
    """The place of the smallest count within one standard error of the highest gap."""
    highest = np.nanargmax(gaps)
    return int(np.argmax(gaps >= gaps[highest] - errors[highest]))
