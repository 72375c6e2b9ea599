"""The clusters in the default report: sizes, then centres or telling columns, then a few words."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from clusterkit.data.preparation import Standardize, StandardizeRows
from clusterkit.data.schema import lists_once
from clusterkit.evaluate.profile import Profile, explained, outline_of
from clusterkit.evaluate.typical import quotes_of
from clusterkit.io.requests import EXCLUDED
from clusterkit.methods.base_result import Result
from clusterkit.report.content import LINE_WIDTH, MOST_CLUSTERS, Content, Grid, clipped, text_width
from clusterkit.report.wording import cluster_words, distinct_lines, numbers, percent, telling_lines
from clusterkit.support.arrays import Floats
from clusterkit.support.words import count, listing

_MOST_COLUMNS, _NAME_WIDTH, _TITLE_WIDTH = 10, 30, 24
# A column of a grid: its heading, then its cells.
type _Cells = list[str]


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
        yield from _telling_columns(profile, shown, result.centres_name)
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
    best = distinct_lines(profile, range(len(profile.columns)), _MOST_COLUMNS)
    return sorted(
        distinct_lines(profile, [*best[: _MOST_COLUMNS // 2], *own, *best], _MOST_COLUMNS)
    )


def _in_words(titles: _Cells, words: _Cells, room: int) -> Grid:
    return _grid([titles, [clipped(text, room) for text in words]], left=(0, 1))
