"""k-means against FCM on the same rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from clusterkit.evaluate.agreement import Agreement, agreement
from clusterkit.evaluate.result import Result
from clusterkit.methods.base_model import Model
from clusterkit.support.arrays import Flags, Floats, Ints

# A row is ambiguous if its second membership is at least this share of its first.
AMBIGUOUS_SHARE = 2 / 3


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
