"""How well labels agree, whatever their numbering: with known classes, and k-means with FCM."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from clusterkit.evaluate.result import Result
from clusterkit.methods.model import Model
from clusterkit.support import limits
from clusterkit.support.arrays import Flags, Floats, Ints, best_matching

# A row is ambiguous if its second membership is at least this share of its first.
AMBIGUOUS_SHARE = 2 / 3


@dataclass
class Agreement:
    confusion: Ints  # (clusters, classes)
    # For each cluster, the class that the best one-to-one matching gives it, or -1.
    matches: Ints
    accuracy: float
    adjusted_rand: float


@dataclass(frozen=True)
class Contest[Hard: Result = Result, Soft: Result = Result]:
    """Both methods at one k."""

    k: int
    kmeans: Hard
    fcm: Soft
    seconds: tuple[float, float]
    operations: tuple[int, int]
    between: Agreement  # FCM's clusters against those of k-means
    ambiguous: Ints  # row numbers, from 1
    truth: tuple[Agreement, Agreement] | None


def agreement(clusters: Ints, k: int, classes: Ints, class_count: int) -> Agreement:
    """Both count from 0. A row that is -1 in either is passed over."""
    check_confusion_size(k, class_count)
    is_known = (clusters >= 0) & (classes >= 0)
    cells = clusters[is_known].astype(np.int64) * class_count + classes[is_known]
    confusion = np.bincount(cells, minlength=k * class_count).reshape(k, class_count)
    matches = best_matching(confusion)
    matched = confusion[matches >= 0, matches[matches >= 0]]
    accuracy = float(matched.sum() / len(cells)) if len(cells) else np.nan
    return Agreement(confusion, matches, accuracy, _adjusted_rand(confusion))


def contest[Hard: Result, Soft: Result](
    hard: Hard, soft: Soft, seconds: tuple[float, float], classes: Ints | None
) -> Contest[Hard, Soft]:
    (k, p), scores = hard.model.centres.shape, None
    # The paper's counts: n c d i for k-means, and n d c^2 i for FCM.
    per_iteration = int(np.count_nonzero(hard.IDX)) * k * p
    operations = per_iteration * hard.iterations, per_iteration * k * soft.iterations
    between = agreement(soft.labels, k, hard.labels, k)
    ambiguous = np.flatnonzero(soft.rows.tabulate(partial(_is_ambiguous, soft.model), k)) + 1
    if classes is not None:
        score = partial(agreement, k=k, classes=classes, class_count=int(classes.max()) + 1)
        scores = score(hard.labels), score(soft.labels)
    return Contest(k, hard, soft, seconds, operations, between, ambiguous, scores)


def _is_ambiguous(model: Model, X: Floats) -> Flags:
    ranked = np.sort(model.measure(X), axis=1)
    if ranked.shape[1] == 1:
        return np.zeros(len(X), bool)
    return np.asarray(ranked[:, -2] >= AMBIGUOUS_SHARE * ranked[:, -1])


def _adjusted_rand(confusion: Ints) -> float:
    """Hubert and Arabie's index: 1 for the same partition, about 0 for chance."""

    def pairs(counts: Ints) -> int:
        return int((counts * (counts - 1) // 2).sum())

    together, everyone = pairs(confusion), pairs(confusion.sum(keepdims=True))
    if not everyone:
        return np.nan
    first, second = pairs(confusion.sum(axis=1)), pairs(confusion.sum(axis=0))
    room = (first + second) * everyone - 2 * first * second
    return 2 * (together * everyone - first * second) / room if room else 1.0


def check_confusion_size(k: int, classes: int) -> None:
    limits.enforce(k * classes, limits.CONFUSION_CELLS, "pairs of a cluster and a --truth class")
