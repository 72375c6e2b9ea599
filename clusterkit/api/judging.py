"""`evalclusters` and `silhouette` as callers see them."""

from typing import Any, Literal, Unpack

import numpy as np

from clusterkit import options
from clusterkit.api.keywords import Call, DataKeywords, FitKeywords, check_norm
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import DISTANCES, SQEUCLIDEAN
from clusterkit.data.rows import local
from clusterkit.errors import OptionError
from clusterkit.evaluate.choosing_k import (
    Evaluation,
    judge_fcm,
    judge_kmeans,
    judge_labels,
    possible_counts,
    sensible_counts,
)
from clusterkit.evaluate.silhouettes import of_labels
from clusterkit.methods.fcm.result import FcmResult
from clusterkit.methods.run_plan import RunPlan
from clusterkit.option_sets import FcmOptions, KMeansOptions
from clusterkit.option_values import (
    Criterion,
    DistanceName,
    Exponent,
    FcmStart,
    KMeansStart,
    MethodName,
    NormName,
)
from clusterkit.options import refuse_on_sparse
from clusterkit.support.arrays import Floats
from clusterkit.support.threads import one_blas_thread

_DEFAULT_COUNTS = range(1, 11)
_MOST_TYPED = 20  # a longer list with repeats is one of labels, not of counts


def evalclusters(
    X: Any,
    k: Any = None,
    criterion: Criterion | None = None,
    *,
    method: MethodName = "kmeans",
    distance: DistanceName | NormName | None = None,
    exponent: Exponent = None,
    start: KMeansStart | FcmStart | None = None,
    replicates: int | None = None,
    max_iter: int | None = None,
    refine: bool = False,
    **shared: Unpack[FitKeywords],
) -> Evaluation:
    """Judge each number of clusters in `k` (1 to 10), as MATLAB's `evalclusters` does.

    `criterion` is "calinski-harabasz" (the default), "davies-bouldin", "silhouette", "gap" or
    "all". For `method="fcm"` it is "xie-beni" (the default), "partition-coefficient",
    "partition-entropy" or "all". k-means takes the best of 5 replicates unless told otherwise.

    In place of `k`, a label for each row (or a column of labels for each solution) is judged as it
    stands. The result's `dissent` holds the criteria that pick another k, and `has_groups` tells
    whether the data show groups at all.
    """
    kind, names = options.criteria(method, criterion)
    is_hard = kind == "kmeans"
    rules = options.KMEANS_STARTS if is_hard else options.FCM_STARTS
    rule = start and options.choice(start, rules, "--start")
    if exponent is not None and is_hard:
        raise OptionError("--exponent needs --method fcm")
    if options.switch(refine, "refine") and not is_hard:
        raise OptionError("--refine needs --method kmeans")
    default = options.JUDGING_REPLICATES if is_hard else 1
    replicates = options.whole(default if replicates is None else replicates, "--replicates")
    call = Call(shared)
    source, plan = call.input(X), RunPlan(rule, replicates, call.stream, call.listen)
    solutions = _solutions(k, source.rows.n)
    if solutions is not None and not is_hard:
        raise OptionError("labels have no memberships to judge; leave out method")
    with one_blas_thread():
        if is_hard:
            hard = KMeansOptions(distance or KMeansOptions.distance, max_iter, refine=refine)
            call.preparing.refuse_gaps(hard.by_single_rows())
            local(source.rows, "evalclusters")
            refuse_on_sparse("anything but kmeans" if source.rows.is_sparse else None, "use that")
            data = call.dataset(source, DISTANCES[hard.distance])
            if solutions is not None:
                return judge_labels(data, solutions, names)
            evaluation = judge_kmeans(data, _counts(data, k), names, hard, plan)
        else:
            fuzzy = FcmOptions(distance or FcmOptions.distance, exponent, max_iter)
            call.preparing.check_distance(fuzzy.distance)
            check_norm(fuzzy.distance, source)
            refuse_on_sparse("anything but kmeans" if source.rows.is_sparse else None, "use that")
            data = call.dataset(source, SQEUCLIDEAN)
            evaluation, chosen, _ = judge_fcm(data, _counts(data, k), names, fuzzy, plan)
            chosen.warn()
            evaluation.optimal_y = FcmResult(source, data, chosen, fuzzy, call.stream.seed).IDX
    evaluation.seed = call.stream.seed
    return evaluation


def _solutions(k: Any, n: int) -> np.ndarray | None:
    """A line of labels for each solution, if `k` has one for each row. Counts never repeat."""
    try:
        given = np.asarray(() if isinstance(k, str | range) else k)
    except ValueError:
        raise OptionError("each solution needs one label for each row, as a column") from None
    repeats = given.ndim == 1 and len(set(given.tolist())) < len(given)
    if given.ndim == 2 or (repeats and (len(given) == n or len(given) > _MOST_TYPED)):
        if len(given) != n:
            raise OptionError(f"there are {len(given):,} labels for {n:,} rows")
        return given.reshape(n, -1).T
    return None


def _counts(data: Dataset, k: Any) -> list[int]:
    if k is None or options.is_auto(k):
        return sensible_counts(data, list(_DEFAULT_COUNTS))
    return possible_counts(data, options.cluster_counts(k, "-k"))


def silhouette(
    X: Any,
    IDX: Any,
    distance: DistanceName | Literal["euclidean"] = "sqeuclidean",
    **shared: Unpack[DataKeywords],
) -> Floats:
    """Each row's silhouette value, from -1 to 1, under a k-means distance or "euclidean".

    Each different value in IDX is a cluster, so labels may count from 0 or 1, or be text. A row
    with a missing value or no label is left out, and gets NaN. A row alone in its cluster scores 1.
    """
    name = options.choice(distance, (*DISTANCES, "euclidean"), "--distance")
    call = Call(shared, DataKeywords)
    call.preparing.refuse_gaps(None if name == "sqeuclidean" else f"--distance {name}")
    source, labels = call.input(X), np.asarray(IDX).reshape(-1)
    if len(labels) != local(source.rows, "silhouette").n:
        raise OptionError(f"there are {len(labels)} labels for {source.rows.n} rows")
    refuse_on_sparse("anything but kmeans" if source.rows.is_sparse else None, "use that")
    data = call.dataset(source, DISTANCES.get(name, SQEUCLIDEAN))
    return of_labels(data, labels, name)
