"""Clusters in a few words, and numbers in a few digits."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from clusterkit.evaluate.profile import Profile
from clusterkit.support.arrays import Floats
from clusterkit.support.words import listing

# A mean is worth a word from this many deviations off, and this share of the cluster's farthest.
_TELLING, _OF_FARTHEST = 0.25, 0.3
_RARE, _LOOKED_AT = 0.1, 50
_ENDINGS = {1: "st", 2: "nd", 3: "rd"}


def numbers(values: Floats) -> list[str]:
    """Four digits, or as many as it takes to tell large values apart."""
    finite = values[np.isfinite(values)]
    largest, spread = (np.abs(finite).max(), np.ptp(finite / 2)) if len(finite) else (0, 0)
    if not largest:
        return [f"{value:g}" for value in values]
    digits = min(15, max(4, 2 + int(math.log10(largest) - math.log10(spread or largest))))
    if not 1e-3 <= largest < 1e15:
        return [f"{value:.{digits - 1}e}" for value in values]
    return [f"{value:.{max(0, digits - 1 - math.floor(math.log10(largest)))}f}" for value in values]


def percent(share: float) -> str:
    """Never 0% for something, or 100% for less than all."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1 - 1e-12:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return "-" if math.isnan(share) else f"{share:.1%}"


def distinct_lines(profile: Profile, lines: Iterable[int], most: int) -> list[int]:
    """The first of `lines`, passing over a level that says the same as another, or the opposite."""
    firsts: dict[object, int] = {}
    for line in lines:
        gaps = np.abs(profile.means[line] - profile.overall[line]).round(9)
        firsts.setdefault(gaps.tobytes() if profile.is_level[line] else line, line)
        if len(firsts) == most:
            break
    return list(firsts.values())


def telling_lines(profile: Profile, most: int = 3) -> list[list[int]]:
    """For each cluster, the lines that set it apart most, with one for a column at most."""
    scores = (profile.scores if profile.used.all() else profile.scores * profile.is_beyond_chance).T
    # What a cluster is says more than what it is not.
    weights = (np.abs(scores) * np.where(profile.is_level & (scores < 0), 0.7, 1)).round(9)

    def ranked(weights: Floats) -> list[int]:
        telling = np.flatnonzero(weights >= max(_TELLING, _OF_FARTHEST * weights.max()))
        return list(telling[np.argsort(-weights[telling], kind="stable")[:_LOOKED_AT]].tolist())

    def chosen(lines: list[int]) -> list[int]:
        by_column: dict[str, int] = {}
        for line in lines:
            by_column.setdefault(profile.sources[line], line)
        return distinct_lines(profile, by_column.values(), most)

    rankings, alike = list(map(ranked, weights)), defaultdict[object, list[int]](list)
    for j, lines in enumerate(rankings):
        alike[frozenset((line, scores[j, line] > 0) for line in chosen(lines)[:2])].append(j)
    # Clusters that would open with the same words each get what tells them from the others.
    for group in (group for group in alike.values() if len(group) > 1):
        middle = scores[group].mean(axis=0)
        for j in (j for j in group if rankings[j]):
            leads = (np.sign(scores[j]) * (scores[j] - middle))[rankings[j]]
            rankings[j].insert(1, rankings[j][leads.argmax()])
    return list(map(chosen, rankings))


def cluster_words(profile: Profile, most: int = 3, width: int | None = None) -> list[str]:
    """For each cluster, such as "high Income, Age; low Visits", cut to `width` if it can be."""

    def phrase(cluster: int, lines: list[int], is_ranked: bool) -> tuple[str, frozenset[object]]:
        """The text, and what it says in any order."""
        words = {line: _word(profile, line, cluster, is_ranked) for line in lines}
        groups: dict[str, list[str]] = {}
        for line, word in words.items():
            groups.setdefault(word, []).append(profile.columns[line])
        text = "; ".join(f"{word} {listing(names, most)}" for word, names in groups.items())
        if width and len(text) > width and len(lines) > 1:
            return phrase(cluster, lines[:-1], is_ranked)
        plain = "close to the average" if profile.sizes[cluster] else "empty"
        return text or plain, frozenset(words.items())

    telling = list(enumerate(telling_lines(profile, most)))
    senses = [phrase(*pair, False)[1] for pair in telling]
    uses = Counter(senses)
    # Clusters that would read alike differ in degree, so each gets its rank.
    return [phrase(j, lines, uses[senses[j]] > 1)[0] for j, lines in telling]


def _word(profile: Profile, line: int, cluster: int, is_ranked: bool) -> str:
    means = profile.means[line]
    mean = means[cluster]
    is_above = mean > profile.overall[line]
    if not profile.is_level[line]:
        word = "high" if is_above else "low"
        if not is_ranked:
            return word
        rank = 1 + int(np.count_nonzero(means > mean if is_above else means < mean))
        ending = "th" if rank % 100 in (11, 12, 13) else _ENDINGS.get(rank % 10, "th")
        return f"{rank}{ending} " * (rank > 1) + f"{word}est"
    if is_above:
        return "always" if mean == 1 else "mostly" if mean > 0.5 else "more often"
    return "never" if mean == 0 else "rarely" if mean < _RARE else "less often"
