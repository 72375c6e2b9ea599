"""How well two sets of labels agree, whatever their numbering."""

from dataclasses import dataclass

import numpy as np

from clusterkit.support import limits
from clusterkit.support.arrays import Ints, best_matching


@dataclass
class Agreement:
    confusion: Ints  # (clusters, classes)
    # For each cluster, the class that the best one-to-one matching gives it, or -1.
    matches: Ints
    accuracy: float
    adjusted_rand: float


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
