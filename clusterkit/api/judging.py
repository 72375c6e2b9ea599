"""`evalclusters` and `silhouette` as callers see them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast

import numpy as np

from clusterkit import options, places
from clusterkit.api.call import Call, DataKeywords, FitKeywords
from clusterkit.api.fcm import FcmModel
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import DISTANCES, SQEUCLIDEAN
from clusterkit.errors import OptionError
from clusterkit.evaluate import choosing_k
from clusterkit.evaluate.choosing_k import (
    judge_fcm,
    judge_kmeans,
    judge_labels,
    possible_counts,
    sensible_counts,
)
from clusterkit.evaluate.result import place_of
from clusterkit.evaluate.silhouettes import of_labels
from clusterkit.method import METHODS
from clusterkit.methods.run_plan import RunPlan
from clusterkit.options import FcmOptions, KMeansOptions
from clusterkit.support.arrays import Floats
from clusterkit.support.threads import one_blas_thread
from clusterkit.vocabulary import (
    Criterion,
    DistanceName,
    Exponent,
    FcmStart,
    KMeansStart,
    MethodName,
    NormName,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEFAULT_COUNTS = range(1, 11)
_MOST_TYPED = 20  # a longer list with repeats is one of labels, not of counts


class Evaluation(choosing_k.Evaluation):
    """Each criterion's value at each k, and the k that they choose."""

    def plot(self, kind: str | None = None, ax: "Axes | Sequence[Axes] | None" = None) -> "Axes":
        """Draw each criterion and the "elbow", or the one that `kind` names. See `Result.plot`."""
        from clusterkit.report.plots import evaluation_plot

        return evaluation_plot(self, kind).show(ax)

    def _repr_html_(self) -> str:
        from clusterkit.report.showing import evaluation_html

        return evaluation_html(self)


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
    rule = start and options.choice(start, METHODS[kind].starts, "--start")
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
    own = {"distance": distance, "exponent": exponent, "max_iter": max_iter, "refine": refine}
    chosen, place = METHODS[kind].options.of(own), place_of(source.rows)
    chosen.check_with(call.preparing)
    # FCM's indices are sums, which workers can add up.
    places.refuse(place, "evalclusters" if is_hard else "fcm")
    with one_blas_thread():
        data = call.dataset(source, METHODS[kind].result_kind.measure(chosen, source))
        if solutions is not None:
            return Evaluation(**vars(judge_labels(data, solutions, names)))
        if isinstance(chosen, KMeansOptions):
            found = judge_kmeans(data, _counts(data, k), names, chosen, plan)
        else:
            fuzzy = cast(FcmOptions, chosen)
            found, best, _ = judge_fcm(data, _counts(data, k), names, fuzzy, plan)
            best.warn()
            found.optimal_y = source.rows.tabulate(FcmModel.of(source, data, best, fuzzy).strongest)
    found.seed = call.stream.seed
    return Evaluation(**vars(found))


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
    places.refuse(place_of(source.rows), "silhouette")
    if len(labels) != source.rows.n:
        raise OptionError(f"there are {len(labels)} labels for {source.rows.n} rows")
    data = call.dataset(source, DISTANCES.get(name, SQEUCLIDEAN))
    return of_labels(data, labels, name)
