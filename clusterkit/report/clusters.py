"""The clusters in the default report: sizes, then centres or telling columns, then a few words."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from clusterkit.data.preparation import Standardize, StandardizeRows
from clusterkit.data.schema import lists_once
from clusterkit.evaluate.profile import Profile, explained, outline_of
from clusterkit.evaluate.result import Result
from clusterkit.evaluate.typical import quotes_of
from clusterkit.options import EXCLUDED
from clusterkit.report.content import LINE_WIDTH, MOST_CLUSTERS, Content, Grid, clipped, text_width
from clusterkit.support.arrays import Floats
from clusterkit.vocabulary import count, listing

_MOST_COLUMNS, _NAME_WIDTH, _TITLE_WIDTH = 10, 30, 24
# A column of a grid: its heading, then its cells.
type _Cells = list[str]
# A mean is worth a word from this many deviations off, and this share of the cluster's farthest.
_TELLING, _OF_FARTHEST = 0.25, 0.3
_RARE, _LOOKED_AT = 0.1, 50
_ENDINGS = {1: "st", 2: "nd", 3: "rd"}


def clusters_report(result: Result) -> Content:
    model, profile = result.model, outline_of(result)
    k, p = model.working_centres.shape
    shown = min(k, MOST_CLUSTERS)
    profile = replace(profile, means=profile.means[:, :shown])
    sizes = [
        ["cluster", *(str(j + 1) for j in range(shown))],
        ["size", *(f"{size:,}" for size in profile.sizes[:shown])],
        ["share", *map(percent, profile.shares[:shown])],
        *([name, *numbers(values[:shown])] for name, values in result.cluster_figures.items()),
    ]
    pairs = zip(model.columns[:_MOST_COLUMNS], model.centres.T, strict=False)
    with_centres = _grid([*sizes, *([name, *numbers(cells[:shown])] for name, cells in pairs)])
    closed_up = with_centres.width - (len(with_centres.header) - 1)
    shows_centres = p <= _MOST_COLUMNS and closed_up <= LINE_WIDTH
    titles = ["cluster", *(clipped(title, _TITLE_WIDTH) for title in model.titles[:shown])]
    yield (
        with_centres if shows_centres else _grid([titles, *sizes[1:]], left=[0] * bool(model.names))
    )
    if shown < k:
        yield f"(showing {shown} of {k:,} clusters; --emit profile gives all)"
    if shows_centres or np.isnan(profile.separation[:1]).any():
        yield from _what_centres_are(result)
    if result.is_weighted:
        yield "Shares and means go by weight; sizes count rows."
    if model.preparation.step(StandardizeRows) and shows_centres:
        yield "Centres are in the units of the standardized rows."
    elif model.preparation.step(Standardize) and shows_centres:
        yield "Centres are in the data's own units; distances and totals are in z-units."
    elif model.preparation.step(Standardize) or model.preparation.step(StandardizeRows):
        yield "Distances and totals are in z-units."
    if k > 1 and (share := explained(result)) is not None:
        among = " among the labelled rows" * bool(result.least_membership)
        yield f"The clusters explain {percent(share)} of the variance{among}."
    if result.silhouettes is not None and k > 1:
        on = (
            "squared distances" if model.distance == "sqeuclidean" else f"{model.distance} distance"
        )
        yield f"Mean silhouette {np.nanmean(result.silhouettes):.4f}, on {on}"
    if least := result.least_membership:
        unlabelled = result.shape[0] - int(profile.sizes.sum())
        yield f"{count(unlabelled, 'row')} unlabelled (--min-membership {least:g})."
    if profile.columns and not shows_centres:
        yield from _telling_columns(profile, shown, result.method.centres)
    room = LINE_WIDTH - 2 - max(map(text_width, titles))
    if profile.columns and k > 1:
        yield _in_words(titles, ["what sets it apart", *cluster_words(profile, width=room)], room)
    source = result.source
    free = [name for name, why in source.left_out if why != EXCLUDED and name not in source.hidden]
    quoted = partial(quotes_of, result, clusters=range(shown), each=1)
    if quotes := quoted(source.shown) or quoted(free):
        texts = (rows[0][1] if rows else "" for rows in quotes.rows)
        yield _in_words(titles, [f'"{quotes.column}" of a row near its centre', *texts], room)


def _what_centres_are(result: Result) -> Content:
    """Where they are not the means that the profile and the page give."""
    model = result.model
    if model.preparation.step(StandardizeRows):
        return
    kinds = [f"Centres are {result.centre_kind}"] * bool(result.centre_kind)
    if logged := listing(lists_once(model.logged), _MOST_COLUMNS):
        kinds.append(
            f"{'those' if kinds else 'Centres'} of {logged} are typical values, by the logs"
        )
    if kinds:
        yield f"{', and '.join(kinds)}; --emit profile gives plain means."


def _grid(columns: Sequence[_Cells], caption: str = "", left: Sequence[int] = ()) -> Grid:
    header, *rows = zip(*columns, strict=True)
    return Grid(header, rows, left, caption)


def _telling_columns(profile: Profile, shown: int, centres_name: str) -> Content:
    """A line for each column if the clusters fit across the screen, or else the other way."""
    is_measured = not np.isnan(profile.separation[0])
    caption = f"{'Means' if is_measured else 'Centres'} of the columns that separate them most:"
    lines = _best_lines(profile)
    cells = [["column", "separation", "all", *(str(j + 1) for j in range(shown))]]
    for line in lines:
        means = np.append(profile.overall[line], profile.means[line, :shown])
        name, separation = clipped(profile.columns[line], _NAME_WIDTH), profile.separation[line]
        cells.append([name, percent(separation), *_means(means, profile.is_level[line])])
    if not is_measured:
        cells = [[line[0], *line[2:]] for line in cells]
    grid = Grid(cells[0], cells[1:], (0,), caption)
    if grid.width > LINE_WIDTH:
        cells[0][0] = "cluster"
        while (grid := _grid(cells, caption)).width > LINE_WIDTH and len(cells) > 2:
            cells.pop()
    yield grid
    some, every = len(cells) - 1, len(profile.columns)
    cut = f"{some} of {every:,} columns; --emit profile gives all, and " * (some < every)
    yield f"({cut}--emit {centres_name}{' gives' * (not cut)} the centres)"


def _means(values: Floats, is_level: bool) -> list[str]:
    cells = [f"{value:.0%}" for value in values] if is_level else numbers(values)
    return ["-" if np.isnan(value) else cell for value, cell in zip(values, cells, strict=True)]


def _best_lines(profile: Profile) -> list[int]:
    """A small cluster adds little to a column's separation, so each cluster's best gets a place."""
    own = sorted({lines[0] for lines in telling_lines(profile, 1) if lines})
    best = _distinct_lines(profile, range(len(profile.columns)), _MOST_COLUMNS)
    return sorted(
        _distinct_lines(profile, [*best[: _MOST_COLUMNS // 2], *own, *best], _MOST_COLUMNS)
    )


def _in_words(titles: _Cells, words: _Cells, room: int) -> Grid:
    return _grid([titles, [clipped(text, room) for text in words]], left=(0, 1))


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


def _distinct_lines(profile: Profile, lines: Iterable[int], most: int) -> list[int]:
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
        return _distinct_lines(profile, by_column.values(), most)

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
