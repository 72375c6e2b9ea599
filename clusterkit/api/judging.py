"""`evalclusters`, `compare` and `silhouette` as callers see them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast

import numpy as np

from clusterkit import options, places
from clusterkit.api.call import Call, DataKeywords, FitKeywords
from clusterkit.api.fcm import FcmModel, FcmResult, fcm
from clusterkit.api.kmeans import KMeansResult, kmeans
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import DISTANCES, SQEUCLIDEAN
from clusterkit.data.starts import RunPlan
from clusterkit.errors import OptionError, warnings_kept
from clusterkit.evaluate import choosing_k
from clusterkit.evaluate.choosing_k import (
    judge_fcm,
    judge_kmeans,
    judge_labels,
    possible_counts,
    sensible_counts,
)
from clusterkit.evaluate.comparison import Contest, check_confusion_size, contest
from clusterkit.evaluate.criteria import of_labels
from clusterkit.events import Progress, without_runs
from clusterkit.method import METHODS
from clusterkit.options import FcmOptions, KMeansOptions, Selection
from clusterkit.support.arrays import Floats, Ints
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
        from clusterkit.report.markup import evaluation_html

        return evaluation_html(self)


class Comparison(list[Contest[KMeansResult, FcmResult]]):
    """A contest for each k. `truth` names the known `classes`, if any were given."""

    truth = "truth"
    classes: Sequence[str] = ()

    def plot(
        self, columns: Selection | None = None, ax: "Axes | Sequence[Axes] | None" = None
    ) -> "Axes":
        """Draw k-means and FCM at the last k, then their times. See `Result.plot`."""
        from clusterkit.report.plots import comparison_plot

        return comparison_plot(self, columns).show(ax)

    def _repr_html_(self) -> str:
        from clusterkit.report.markup import comparison_html

        return comparison_html(self, self.truth, self.classes)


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
    chosen, place = METHODS[kind].options.of(own), source.rows.place
    chosen.check_with(call.preparing)
    # FCM's indices are sums, which workers can add up.
    places.refuse(place, "evalclusters" if is_hard else "fcm", *places.asked(vars(call.preparing)))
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
    places.refuse(source.rows.place, "compare")
    n = source.rows.n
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
    places.refuse(source.rows.place, "silhouette")
    if len(labels) != source.rows.n:
        raise OptionError(f"there are {len(labels)} labels for {source.rows.n} rows")
    data = call.dataset(source, DISTANCES.get(name, SQEUCLIDEAN))
    return of_labels(data, labels, name)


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
