"""`compare` as callers see it."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from clusterkit import options
from clusterkit.api.fitting import fcm, kmeans
from clusterkit.api.keywords import Call, FitKeywords
from clusterkit.data.rows import local
from clusterkit.errors import OptionError, warnings_kept
from clusterkit.evaluate.agreement import check_confusion_size
from clusterkit.evaluate.comparison import Comparison, contest
from clusterkit.events import Progress, without_runs
from clusterkit.methods.fcm.result import FcmResult
from clusterkit.methods.kmeans.result import KMeansResult
from clusterkit.option_values import Exponent, KMeansStart
from clusterkit.support.arrays import Ints


def compare(
    X: Any,
    k: Any,
    *,
    truth: Any = None,
    start: KMeansStart | None = None,
    replicates: int | None = None,
    exponent: Exponent = None,
    max_iter: int | None = None,
    min_improvement: float | None = None,
    **shared: Unpack[FitKeywords],
) -> Comparison:
    """Fit both methods for each number in `k`, every fit from the same seed.

    `truth` is a column's name or a class for each row; negative integers stand for unknown.
    k-means takes the best of `replicates` (5) from `start`, and its time covers them all.
    """
    counts, call = options.cluster_counts(k, "-k"), Call(shared)
    rule = start and options.choice(start, options.KMEANS_STARTS, "--start")
    source = replace(call.input(X, truth), is_trial=True)
    n = local(source.rows, "compare").n
    classes, names = (None, []) if source.truth is None else _class_codes(source.truth, n)
    check_confusion_size(counts[-1], 0 if classes is None else int(classes.max()) + 1)
    both: dict[str, Any] = {**shared, "max_iter": max_iter, "seed": call.stream.seed}
    both |= {"display": without_runs(call.listen), "log": call.preparing.log}
    replicates = options.JUDGING_REPLICATES if replicates is None else replicates
    hard: Callable[..., KMeansResult] = partial(
        kmeans, source, start=rule, replicates=replicates, **both
    )
    soft: Callable[..., FcmResult] = partial(
        fcm, source, exponent=exponent, min_improvement=min_improvement, **both
    )
    with warnings_kept(hushed=True):
        # Imports and compiling must not be timed. This also refuses too large a k at once.
        hard(counts[-1])
        soft(counts[0], max_iter=2)
    contests = Comparison()
    contests.classes = source.truth_names or names
    contests.truth = truth if isinstance(truth, str) else contests.truth
    for place, count in enumerate(counts):
        call.listen(Progress("Comparing", place, len(counts)))
        (first, first_time), (second, second_time) = _timed(hard, count), _timed(soft, count)
        contests.append(contest(first, second, (first_time, second_time), classes))
    return contests


def _timed[Fitted](fit: Callable[[int], Fitted], count: int) -> tuple[Fitted, float]:
    started = time.perf_counter()
    return fit(count), time.perf_counter() - started


def _class_codes(truth: Any, n: int) -> tuple[Ints, list[str]]:
    classes = np.asarray(truth)
    if classes.shape != (n,):
        raise OptionError(f"truth must have one class for each of the {n} rows")
    if classes.dtype.kind == "i" and classes.max() < n:
        return classes, list(map(str, range(classes.max() + 1)))
    names, codes = np.unique(classes.astype(str), return_inverse=True)
    return codes, names.tolist()
