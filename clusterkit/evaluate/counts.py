"""`evalclusters`: cluster for each k in a range, and let a criterion choose."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterkit import options as checks
from clusterkit.api import Display, listener
from clusterkit.arrays import Floats, Ints
from clusterkit.dataset import Dataset, prepare
from clusterkit.distances import DISTANCES, SQEUCLIDEAN
from clusterkit.errors import OptionError
from clusterkit.evaluate import fuzzy_counts, gap
from clusterkit.evaluate.groups import Groups, calinski_harabasz, davies_bouldin
from clusterkit.evaluate.silhouettes import silhouettes
from clusterkit.events import Listener, Progress, without_runs
from clusterkit.hard import fit as hard
from clusterkit.inputs import Columns, as_input
from clusterkit.options import FcmOptions, KMeansOptions, PrepareOptions
from clusterkit.rows.local import local
from clusterkit.stream import Seed, Stream, rng
from clusterkit.threads import one_blas_thread

LOWER_IS_BETTER = ("davies-bouldin", "xie-beni", "partition-entropy")
MATLAB_REPLICATES = 5


@dataclass
class Evaluation:
    method: str
    k: Ints
    totals: Floats  # k-means totals or FCM objectives, for an elbow
    criteria: dict[str, Floats]
    gap_errors: Floats | None = None
    seed: int = 0

    @property
    def values(self) -> Floats:
        """The criterion's value at each k; the first criterion's, if there are several."""
        return next(iter(self.criteria.values()))

    @property
    def choices(self) -> dict[str, int]:
        """The k that each criterion picks. One that is undefined at every k picks none."""
        choices = {}
        for name, values in self.criteria.items():
            if np.isnan(values).all():
                continue
            if name == "gap" and self.gap_errors is not None:
                place = gap.within_one_error(values, self.gap_errors)
            else:
                place = int(np.nanargmin(values if name in LOWER_IS_BETTER else -values))
            choices[name] = int(self.k[place])
        return choices

    @property
    def optimal_k(self) -> int | None:
        """The k with the most votes; on a tie, that of the earlier criterion."""
        votes = list(self.choices.values())
        return max(votes, key=votes.count, default=None)


def evalclusters(
    X: Any,
    k: Any,
    criterion: str | None = None,
    *,
    method: str = "kmeans",
    distance: str | None = None,
    exponent: float | str | None = None,
    replicates: int | None = None,
    max_iter: int | None = None,
    weights: Any = None,
    standardize: bool = False,
    standardize_rows: bool = False,
    missing: str = PrepareOptions.missing,
    columns: Columns = None,
    exclude: Columns = None,
    seed: Seed = 0,
    threads: int | None = None,
    max_memory: int | str | None = None,
    display: Display = None,
) -> Evaluation:
    """Judge each number of clusters in `k`, as MATLAB's `evalclusters` does.

    `criterion` is "calinski-harabasz" (the default), "davies-bouldin", "silhouette", "gap" or
    "all". For `method="fcm"` it is "xie-beni" (the default), "partition-coefficient",
    "partition-entropy" or "all". k-means takes the best of 5 replicates unless told otherwise.
    """
    counts, method, names = checks.cluster_counts(k, "-k"), *checks.criteria(method, criterion)
    if exponent is not None and method != "fcm":
        raise OptionError("--exponent needs --method fcm")
    default = MATLAB_REPLICATES if method == "kmeans" else 1
    replicates = checks.whole(default if replicates is None else replicates, "--replicates")
    preparation = PrepareOptions(standardize, standardize_rows, missing)
    stream, listen = rng(seed), listener(display)
    rows = as_input(X, weights, columns, exclude, threads, max_memory).rows
    with one_blas_thread():
        if method == "fcm":
            fuzzy = FcmOptions(distance or FcmOptions.distance, exponent, max_iter)
            data = prepare(rows, SQEUCLIDEAN, preparation)
            evaluation = _judge_fcm(data, counts, names, replicates, fuzzy, stream, listen)
        else:
            options = KMeansOptions(distance or KMeansOptions.distance, max_iter)
            data = prepare(local(rows, "evalclusters"), DISTANCES[options.distance], preparation)
            evaluation = _judge_kmeans(data, counts, names, replicates, options, stream, listen)
    evaluation.seed = stream.seed
    return evaluation


def _judge_fcm(
    data: Dataset,
    counts: list[int],
    names: tuple[str, ...],
    replicates: int,
    options: FcmOptions,
    stream: Stream,
    listen: Listener,
) -> Evaluation:
    fits = fuzzy_counts.fit_each(data, counts, None, replicates, options, stream, listen)
    indices = [fuzzy_counts.indices(data, fit.run) for fit in fits]
    criteria = {name: np.array([values[name] for values in indices]) for name in names}
    objectives = np.array([fit.run.objectives[-1] for fit in fits])
    evaluation = Evaluation("fcm", np.array(counts), objectives, criteria)
    fits[counts.index(evaluation.optimal_k or counts[0])].warn()
    return evaluation


def _judge_kmeans(
    data: Dataset,
    counts: list[int],
    names: tuple[str, ...],
    replicates: int,
    options: KMeansOptions,
    stream: Stream,
    listen: Listener,
) -> Evaluation:
    data.require_rows_for(counts[-1])
    quietly = without_runs(listen)
    # With its own copy of the stream, each criterion gives the same values alone or among all.
    gap_stream = stream if names == ("gap",) else Stream.resumed(stream.position())
    totals, criteria, errors = (
        np.empty(len(counts)),
        {name: np.empty(len(counts)) for name in names},
        None,
    )
    if "gap" in names:

        def total_of(rows: Dataset, k: int, stream: Stream) -> float:
            return hard.fit(rows, k, "plus", replicates, options, stream, quietly).total

        is_plain = options == KMeansOptions() and not data.rows.weighted
        expected, errors = gap.expected_log_totals(
            data, counts, replicates, total_of, is_plain, gap_stream, listen
        )
        totals[::-1] = [total_of(data, k, gap_stream) for k in reversed(counts)]
        with np.errstate(divide="ignore", invalid="ignore"):
            criteria["gap"] = expected - np.log(totals)
    for place, k in enumerate(counts if names != ("gap",) else []):
        listen(Progress("Trying each number of clusters", place, len(counts)))
        fit = hard.fit(data, k, "plus", replicates, options, stream, quietly)
        totals[place] = fit.total
        groups = Groups(data, np.concatenate(fit.numbers.map(np.asarray)) - 1, k)
        for name in set(names) - {"gap"}:
            criteria[name][place] = _JUDGES[name](groups)
    return Evaluation(
        "kmeans", np.array(counts), data.scaling.distances_out(totals), criteria, errors
    )


def _mean_silhouette(groups: Groups) -> float:
    return float(
        np.average(silhouettes(groups, groups.data.distance.name), weights=groups.span.weights)
    )


_JUDGES = {
    "calinski-harabasz": calinski_harabasz,
    "davies-bouldin": davies_bouldin,
    "silhouette": _mean_silhouette,
}
