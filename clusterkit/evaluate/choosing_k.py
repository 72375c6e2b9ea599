"""Cluster for each k in a range, and let a criterion choose."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.starts import RunPlan
from clusterkit.errors import DataWarning, OptionError, warn
from clusterkit.evaluate import criteria
from clusterkit.evaluate.criteria import (
    Groups,
    calinski_harabasz,
    davies_bouldin,
    groups_of,
    silhouettes,
)
from clusterkit.evaluate.groups import Grouping
from clusterkit.events import Progress
from clusterkit.methods.fcm.fit import FcmFit, fit_each, validity_indices
from clusterkit.methods.kmeans.fit import fit, warn_of_remedy
from clusterkit.options import FcmOptions, KMeansOptions
from clusterkit.support.arrays import Flags, Floats, Ints
from clusterkit.vocabulary import listing

LOWER_IS_BETTER = ("davies-bouldin", "xie-beni", "partition-entropy")
VOTERS = ("silhouette", "calinski-harabasz", "davies-bouldin")  # the first settles a tie


@dataclass
class Evaluation:
    method: str
    k: Ints
    totals: Floats  # k-means totals or FCM objectives, for an elbow
    criteria: dict[str, Floats]
    gap_errors: Floats | None = None
    seed: int = 0
    # The FCM fits that are a last resort: their centres coincide, or the rows are too few for them.
    collapsed: Flags | None = None
    # Each row's cluster at `optimal_k`, from 1; None if the labels were given.
    optimal_y: Ints | None = field(default=None, repr=False)
    # The criteria that were not asked for, on the same fits.
    others: dict[str, Floats] = field(default_factory=dict, repr=False)
    grouping: Grouping | None = field(default=None, repr=False)
    distance: str = ""  # of the fits, and so of the silhouettes
    specks: Flags | None = field(default=None, repr=False)  # the fits with a cluster of 1 or 2 rows
    umpire: str | None = None  # the criterion that decides alone, if the others cannot be trusted

    @classmethod
    def of(
        cls,
        method: str,
        data: Dataset,
        k: list[int],
        totals: Floats,
        values: list[dict[str, float]],
        names: tuple[str, ...],
    ) -> Evaluation:
        """From every criterion's value at each k, of which `names` were asked for."""
        others = {name: np.array([each[name] for each in values]) for name in values[0]}
        criteria = {name: others.pop(name) for name in names if name in others}
        known: dict[str, Any] = {"grouping": Grouping(data), "distance": data.distance.name}
        return cls(method, np.array(k), totals, criteria, others=others, **known)

    @property
    def has_groups(self) -> bool | None:
        """Whether the data show groups at all; None if the test cannot tell."""
        return self.grouping.found if self.grouping else None

    @property
    def dissent(self) -> dict[str, int]:
        """The criteria, asked for or not, that pick another k than `optimal_k`, and their picks."""
        picks = replace(self, criteria=self.criteria | self.others).choices
        return {name: k for name, k in picks.items() if k != self.optimal_k}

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
                place = criteria.within_one_error(values, self.gap_errors)
            else:
                ranks = values if name in LOWER_IS_BETTER else -values
                collapsed = np.zeros(len(values)) if self.collapsed is None else self.collapsed
                place = int(np.lexsort((ranks, collapsed, np.isnan(values)))[0])
            choices[name] = int(self.k[place])
        return choices

    @property
    def optimal_k(self) -> int | None:
        """The k with the most votes; on a tie, that of the earlier criterion."""
        votes = list(self.choices.values())
        return self.choices.get(self.umpire or "", max(votes, key=votes.count, default=None))

    @property
    def rests_on_specks(self) -> bool:
        """Whether the optimal k has clusters of one or two rows."""
        return self.specks is not None and bool(self.specks[self.k == self.optimal_k].any())


def judge_labels(data: Dataset, solutions: np.ndarray, names: tuple[str, ...]) -> Evaluation:
    if names == ("gap",):
        raise OptionError("the gap statistic clusters its own reference sets; give counts")
    every = [groups_of(data, labels)[0] for labels in solutions]
    squares = np.array([groups.masses @ groups.spreads[0] for groups in every])
    totals = (
        data.preparation.distances_out(squares)
        if data.distance.name == SQEUCLIDEAN.name
        else squares * np.nan
    )
    counts = [groups.k for groups in every]
    return Evaluation.of("kmeans", data, counts, totals, list(map(_judged, every)), names)


def judge_fcm(
    data: Dataset, counts: list[int], names: tuple[str, ...], options: FcmOptions, plan: RunPlan
) -> tuple[Evaluation, FcmFit, list[FcmFit]]:
    """With the fit that is chosen, and all of them."""
    fits = fit_each(data, counts, options, plan)
    indices = [validity_indices(data, each.run) for each in fits]
    objectives = np.array([each.run.objectives[-1] for each in fits])
    evaluation = Evaluation.of("fcm", data, counts, objectives, indices, names)
    evaluation.collapsed = np.array([each.coincide for each in fits])
    # Every index flatters clusters of one or two rows.
    evaluation.collapsed |= (evaluation.k > (data.rows.n + 1) // 3) & (data.repeats is None)
    return evaluation, fits[counts.index(evaluation.optimal_k or counts[0])], fits


def judge_kmeans(
    data: Dataset, counts: list[int], names: tuple[str, ...], options: KMeansOptions, plan: RunPlan
) -> Evaluation:
    """As in MATLAB, one stream runs on from each count to the next."""
    if "gap" in names:
        # With its own copy of the stream, each criterion gives the same values alone or among all.
        own = plan if names == ("gap",) else _from_here(plan)
        expected, errors = _reference_totals(data, counts, options, own)
    if names == ("gap",):
        trials = _trials(data, counts[::-1], options, repeat(plan))[::-1]
        totals = [trial.total for trial in trials]
    else:
        if "gap" in names:
            totals = [fit(data, k, options, own.quiet()).total for k in reversed(counts)][::-1]
        trials = _trials(data, counts, options, repeat(plan))
    evaluation = _evaluation(data, trials, names)
    if "gap" in names:
        with np.errstate(divide="ignore", invalid="ignore"):
            evaluation.criteria["gap"], evaluation.gap_errors = expected - np.log(totals), errors
    chosen = trials[counts.index(evaluation.optimal_k or counts[0])]
    evaluation.optimal_y = chosen.numbers.astype(np.int64)
    if evaluation.rests_on_specks and len(counts) > 1:
        message = (
            f"k = {evaluation.optimal_k} won with clusters of one or two rows, which flatter every "
            "criterion; look at those rows, or let kmeans choose with -k auto"
        )
        warn(DataWarning(message))
    if remedied := [trial for trial in trials if trial.remedy]:
        first, others = remedied[0], [trial.k for trial in remedied[1:]]
        likewise = f", and likewise at {listing(others)}" * bool(others)
        warn_of_remedy(f"{first.remedy} at k = {first.k}{likewise}")
    return evaluation


def vote(data: Dataset, counts: list[int], options: KMeansOptions, plan: RunPlan) -> Evaluation:
    """Each count is fitted from where the stream stands, and the stream is left there. So a fit
    of the winner is the very fit that was judged."""
    if sizes := options.sizes:
        n = data.rows.n
        counts = [k for k in counts if k * sizes.least <= n <= k * (sizes.most or n)] or counts
    plans = (_from_here(plan) for _ in counts)
    evaluation = _evaluation(data, _trials(data, counts, options, plans, lone=0.0), VOTERS)
    # Clusters of one or two rows flatter the other two, but not a silhouette with lone rows at 0.
    if evaluation.rests_on_specks:
        evaluation.umpire = "silhouette"
    return evaluation


def possible_counts(data: Dataset, counts: list[int]) -> list[int]:
    """Those that the user named and the rows allow."""
    data.require_rows_for(counts[0])
    distinct = data.distinct_rows(counts[-1])
    if distinct < counts[-1]:
        message = f"there are only {distinct:,} distinct rows, so more clusters were not tried"
        warn(DataWarning(message))
    return [count for count in counts if count <= distinct]


def sensible_counts(data: Dataset, counts: list[int]) -> list[int]:
    """Those that `auto` tries. A cluster for every row would always look perfect."""
    most = min(data.distinct_rows(counts[-1]), data.rows.n - 1)
    return [count for count in counts if count <= most] or counts[:1]


class _Trial(NamedTuple):
    k: int
    total: float
    remedy: str | None
    values: dict[str, float]
    numbers: Ints
    has_specks: bool


def _trials(
    data: Dataset,
    counts: list[int],
    options: KMeansOptions,
    plans: Iterable[RunPlan],
    lone: float = 1.0,
) -> list[_Trial]:
    trials: list[_Trial] = []
    for k, plan in zip(counts, plans, strict=False):
        plan.listen(Progress("Trying each number of clusters", len(trials), len(counts)))
        outcome = fit(data, k, options, plan.quiet())
        # A cluster that was dropped takes no number.
        places = (outcome.masses > 0).cumsum(dtype=np.int32) - 1
        labels = places.take(np.concatenate(outcome.numbers.map(np.asarray)) - 1)
        groups = Groups(data, labels, int(places[-1]) + 1)
        numbers = data.rows.gather(outcome.numbers).astype(np.min_scalar_type(k))
        has_specks = bool(np.bincount(labels).min() <= 2)
        values = _judged(groups, lone)
        trials.append(_Trial(k, outcome.total, outcome.remedy, values, numbers, has_specks))
    return trials


def _evaluation(data: Dataset, trials: list[_Trial], names: tuple[str, ...]) -> Evaluation:
    counts, totals, _, values, _, specks = map(list, zip(*trials, strict=True))
    shown = data.preparation.distances_out(np.array(totals))
    evaluation = Evaluation.of("kmeans", data, counts, shown, values, names)
    evaluation.specks = np.array(specks) & (data.repeats is None)
    return evaluation


def _from_here(plan: RunPlan) -> RunPlan:
    return replace(plan, stream=RandomStream.resumed(plan.stream.position()))


def _reference_totals(
    data: Dataset, counts: list[int], options: KMeansOptions, plan: RunPlan
) -> tuple[Floats, Floats]:
    start = "plus" if plan.start is None else plan.start

    def total(rows: Dataset, k: int, stream: RandomStream) -> float:
        return fit(rows, k, options, replace(plan.quiet(), start=start, stream=stream)).total

    is_plain = options == KMeansOptions() and not data.rows.weighted and start == "plus"
    return criteria.expected_log_totals(
        data, counts, plan.replicates, total, is_plain, plan.stream, plan.listen
    )


def _judged(groups: Groups, lone: float = 1.0) -> dict[str, float]:
    """`lone` is the silhouette of a row alone in its cluster: MATLAB's 1, or Rousseeuw's 0."""
    values = silhouettes(groups, groups.data.distance.name)
    if (is_lone := (np.bincount(groups.labels) == 1) & (groups.masses <= 1)).any():
        values[is_lone[groups.labels]] = lone
    return {
        "calinski-harabasz": calinski_harabasz(groups),
        "davies-bouldin": davies_bouldin(groups),
        "silhouette": float(np.average(values, weights=groups.span.weights)),
    }
