"""A fit as one page of HTML that stands alone: its clusters, a chart, and how it was made.

The browser draws the chart, so it fits any width, and Matplotlib's second of loading is spared.
"""

import math
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, zip_longest
from pathlib import PurePath
from typing import Any

import numpy as np

from clusterkit import places
from clusterkit.data.preparation import FillGaps, KeepGaps, Standardize, StandardizeRows
from clusterkit.data.schema import level_name, lists_once
from clusterkit.errors import OptionError
from clusterkit.evaluate.disclosure import Disclosure
from clusterkit.evaluate.profile import Profile, explained
from clusterkit.evaluate.result import Result
from clusterkit.evaluate.typical import typical_rows
from clusterkit.io.destination import Destination
from clusterkit.io.guard import refuse_overwrites
from clusterkit.io.guess.roles import is_contact
from clusterkit.report import summary
from clusterkit.report.clusters import cluster_words, numbers, percent, telling_lines
from clusterkit.report.content import worded
from clusterkit.report.figures import colour, shaded
from clusterkit.report.markup import filled, result_content
from clusterkit.report.scatter import Axis, View
from clusterkit.support.arrays import Floats, Ints
from clusterkit.vocabulary import count, listing, with_keywords

_MOST_CLUSTERS, _BAND = 60, 10  # a band is as many as fit across a sheet of paper
_FIRST_LINES, _FIRST_OTHERS, _MOST_LINES = 30, 6, 500
_TYPICAL_COLUMNS, _QUOTED_ROWS = 6, 3
_DEEPEST = 2.0  # deviations from the overall mean, at which a bar or a shade is full
_ABOVE, _BELOW = np.array([0.96, 0.62, 0.33]), np.array([0.45, 0.68, 0.88])
_MOST_NAMES, _MOST_NUMBERS = 40, 200
_MOST_POINTS, _SHADES, _MARGIN = 6000, 5, 0.07
_GREY = "#999999"


class PageFile:
    """Where the page goes. The name and the place are checked at once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not os.fspath(path).lower().endswith((".html", ".htm")):
            raise OptionError(f"--report writes a .html file, not {os.fspath(path)}")
        self._destination = Destination(path)

    def write(
        self, disclosure: Disclosure, typed: Sequence[str] = (), warnings: Sequence[str] = ()
    ) -> None:
        """A command gives the words that were `typed`, and its warnings. A result has its own."""
        result = disclosure.result
        places.refuse(result.place, "--report")
        refuse_overwrites(
            [("the input", result.source.name)], [("the page", self._destination.path)]
        )
        if typed:
            said = list(map(disclosure.scrubbed, warnings))
            page = _page(disclosure, _command_line(typed, result.seed), said, str)
        else:
            page = _page(disclosure, _python_call(disclosure), result.warnings, with_keywords)
        with self._destination.open() as sink:
            sink.write(page.encode())


@dataclass
class Line:
    """Of the profile, ready to show."""

    name: str
    source: str
    is_used: bool
    separation: float
    overall: str
    means: list[str]  # for every cluster
    depths: list[float]  # from -1 to 1


@dataclass
class Card:
    index: int
    name: str
    size: int
    share: float
    words: str
    lines: list[Line]
    stability: str


@dataclass
class Scale:
    axis: Axis
    ticks: list[tuple[float, str]]
    edges: list[float]  # beyond which the rows are not to scale


@dataclass
class Chart:
    x: Scale
    y: Scale
    dots: list[tuple[str, str]]  # a colour, and an SVG path with a dot for each row
    dot_size: float
    centres: list[tuple[int, float, float]]
    shape: float  # width over height
    drawn: int
    off_scale: int
    is_sample: bool
    is_shaded: bool


@dataclass
class Examples:
    labels: list[str]
    columns: list[str]
    rows: list[list[tuple[int, list[str], list[str]]]]  # by cluster: number, labels and values


def _page(
    disclosure: Disclosure, command: str, warnings: Sequence[str], spelled: Callable[[str], str]
) -> str:
    result, whole = disclosure.result, disclosure.profile
    model, source = result.model, result.source
    profile = whole.readable()
    shown = sorted(np.argsort(-profile.sizes, kind="stable")[:_MOST_CLUSTERS].tolist())
    cards = _cards(result, profile, shown)
    bands = np.array_split(np.arange(len(cards)), math.ceil(len(cards) / _BAND))
    lines, more_lines = (_lines(result, profile.taken(part)) for part in _folded(profile))
    drivers, readable = _drivers(whole), _drivers(profile)
    # The columns that the clusters' words rest on, and then the next best.
    told = [
        line.source
        for rank in zip_longest(*(card.lines for card in cards))
        for line in rank
        if line and line.is_used
    ]
    asked = [name for name in disclosure.shown if name in readable]
    exemplified = list(dict.fromkeys(asked + told + readable))[: max(len(asked), _TYPICAL_COLUMNS)]
    share, each = explained(result), 3 if len(bands) == 1 else 2
    quotes = disclosure.quotes(shown, _QUOTED_ROWS)
    # Quotes alone will do, unless there are other columns to show.
    has_examples = len(disclosure.shown) > bool(quotes and not exemplified)
    return filled(
        "page.html",
        title=f"{count(model.k, 'cluster')} in {_subject(source.name)}",
        k=model.k,
        rows=int(profile.sizes.sum()),
        drivers=lists_once(drivers),
        left_out=list(_rows_left_out(result)),
        quotes=quotes,
        explained=None if share is None else percent(share),
        verdict=list(worded(summary.groups_report(result), spelled)),
        warnings=list(dict.fromkeys(map(spelled, warnings))),
        cards=cards,
        chart=_chart_of(result),
        bands=[[cards[at] for at in band] for band in bands],
        lines=lines,
        more_lines=more_lines,
        every_line=len(profile.columns),
        omitted=listing([f"{name} ({why})" for name, why in profile.omitted]),
        typical=_examples_of(disclosure, profile, shown, each, exemplified)
        if has_examples
        else None,
        has_categories=any(name in model.schema.levels for name in exemplified),
        stability=list(summary.stability_report(result)),
        votes=list(summary.votes_report(result)),
        account=list(_account_of(result, spelled)),
        command=command,
        report=list(worded(result_content(result), spelled)),
        paint=_paint,
        shade=_shade,
        percent=percent,
        count=count,
    )


def _drivers(profile: Profile) -> list[str]:
    """The clustered columns, the most telling first."""
    return list(dict.fromkeys(compress(profile.sources, profile.used)))


def _folded(profile: Profile) -> tuple[Ints, Ints]:
    """The lines that show at once, and the rest. An outcome such as churn must not be buried."""
    every = np.arange(len(profile.columns))
    is_first = every < _FIRST_LINES + 10 * (len(every) <= _FIRST_LINES + 10)
    is_first[every[~profile.used][:_FIRST_OTHERS]] = True
    return every[is_first], every[~is_first][: _MOST_LINES - is_first.sum()]


def _subject(name: str) -> str:
    return "the data" if name in ("X", "the DataFrame", "standard input") else PurePath(name).name


def _paint(cluster: int) -> str:
    """A cluster's colour, and one to write on it."""
    is_light = colour(cluster) @ (0.3, 0.59, 0.11) > 0.55
    return f"--c:{_css_colour(colour(cluster))};--on:{'#111' if is_light else '#fff'}"


def _shade(depth: float) -> str:
    return _css_colour(1 - abs(depth) * (1 - (_ABOVE if depth > 0 else _BELOW)))


def _grouped(values: Floats) -> list[str]:
    largest, texts = np.abs(np.nan_to_num(values)).max(), numbers(values)
    return [
        _plain_number(int(text), largest, 15)
        if text.lstrip("-").isdigit()
        else text.replace("nan", "-")
        for text in texts
    ]


def _lines(result: Result, profile: Profile) -> list[Line]:
    schema = result.model.schema
    units = dict(zip(schema.names, schema.units or (), strict=False))
    depths, lines = np.clip(profile.scores / _DEEPEST, -1, 1), []
    for j, name in enumerate(profile.columns):
        values = np.append(profile.overall[j], profile.means[j])
        # Only a column of 0 and 1 has this variance, and its mean is a share too.
        is_share = profile.is_level[j] or (
            0 < values[0] < 1
            and math.isclose(profile.deviation[j], (values[0] - values[0] ** 2) ** 0.5)
        )
        overall, *means = map(percent, values) if is_share else _grouped(values)
        if profile.is_level[j]:
            level = name.removeprefix(level_name(profile.sources[j], ""))
            name = f"{profile.sources[j]}: {level or '(empty)'}"
        elif units.get(name):
            name = f"{name} ({units[name]})"
        separation = float(np.nan_to_num(profile.separation[j]))
        lines.append(
            Line(
                name,
                profile.sources[j],
                profile.used[j],
                separation,
                overall,
                means,
                depths[j].tolist(),
            )
        )
    return lines


def _cards(result: Result, profile: Profile, shown: list[int]) -> list[Card]:
    used, others = (profile.taken(np.flatnonzero(which)) for which in (profile.used, ~profile.used))
    k = result.model.k
    words = cluster_words(used) if used.columns else [""] * k
    telling, besides = (
        telling_lines(part, most) if part.columns else [list[int]()] * k
        for part, most in ((used, 4), (others, 2))
    )
    names, overlaps = result.model.names or [""] * k, result.known_stability
    cards = []
    for j in shown:
        parts = (used, telling[j] or range(min(3, len(used.columns)))), (others, besides[j])
        lines = [ln for part, at in parts for ln in _lines(result, part.taken(np.array(at, int)))]
        stability = ""
        if overlaps is not None:
            stability = f"{summary.stability_word(overlaps[j])} ({overlaps[j]:.2f})"
        size, share = int(profile.sizes[j]), float(profile.shares[j])
        cards.append(Card(j, names[j], size, share, words[j], lines, stability))
    return cards


def _account_of(result: Result, spelled: Callable[[str], str]) -> Iterator[tuple[str, str]]:
    """Headings, each with its text."""
    source, model, n = result.source, result.model, result.source.rows.n
    yield "Data", f"{source.name}: {count(n, 'row')}."
    yield "Clustered on", listing(lists_once(model.schema.columns), _MOST_NAMES)
    if source.left_out:
        yield (
            "Not clustered on",
            listing([f"{a} ({spelled(why)})" for a, why in source.left_out], _MOST_NAMES),
        )
    yield "Preparation", " ".join(_preparation(result)) or "None: the values count as they stand."
    runs = len(result.replicates)
    best = f"The best of {runs} starts" if runs > 1 else "One start"
    if result.origin.model:
        best = "Carried on from a saved model"
    ending = "settled" if result.converged else "was stopped before it had settled"
    yield "Method", f"{result.title} (distance: {model.distance}). {result.principle}"
    iterations = count(result.iterations, "iteration")
    search = " A wider search followed, and the best result was kept." * result.is_searched
    yield "Run", f"{best}, with seed {result.seed}. It {ending} after {iterations}.{search}"
    if source.notes:
        yield "Notes", "; ".join(map(spelled, source.notes))


def _rows_left_out(result: Result) -> Iterator[str]:
    """Sentences on the rows that are in no cluster."""
    for_gaps = 0 if _kept_gaps(result) else result.rows_with_gaps
    others = result.shape[0] - int(result.sizes.sum()) - for_gaps
    for number, fate in (for_gaps, "left out for missing values"), (others, "given no cluster"):
        if number > 0:
            yield f"{count(number, 'other row')} {'was' if number == 1 else 'were'} {fate}."


def _kept_gaps(result: Result) -> str | None:
    """What became of the rows with gaps, unless they were left out."""
    preparation = result.model.preparation
    if preparation.step(FillGaps):
        return f"had them filled with each column's {result.origin.filling}"
    return "were measured on the cells that they have" if preparation.step(KeepGaps) else None


def _preparation(result: Result) -> Iterator[str]:
    model, preparation = result.model, result.model.preparation
    if levels := list(model.schema.levels):
        yield f"Each value of {listing(levels)} counts as a yes-or-no column."
    if result.rows_with_gaps and (fate := _kept_gaps(result)):
        yield f"Rows with gaps ({result.rows_with_gaps:,}) {fate}."
    if names := model.logged:
        yield f"Logarithms were taken of {listing(names)}, so that very large values count less."
    if preparation.step(StandardizeRows):
        yield "Each row was standardized, so that its shape counts and its level does not."
    if preparation.step(Standardize):
        yield "The columns of numbers were standardized, so that each has an equal say."
    if result.origin.keywords.get("sizes") is not None:
        yield "The clusters' sizes were held within given limits."
    if result.is_weighted:
        yield "The rows are weighted, and so are the shares and means on this page."


def _command_line(typed: Sequence[str], seed: int) -> str:
    """As it was typed, but with the seed that was drawn in place of a word that asks for one."""
    words = ["clusterkit"]
    for word in typed:
        if words[-1] == "--seed":
            word = str(seed)
        word = "..." if words[-1] == "--na" and is_contact(word) else word
        words.append(f"--seed={seed}" if word.startswith("--seed=") else word)
    return shlex.join(words)


def _python_call(disclosure: Disclosure) -> str:
    """What cannot be written out, such as the data, stands as a variable."""
    origin, source = disclosure.result.origin, disclosure.result.source
    choices = {"show": source.shown, "hide": source.hidden}
    given = origin.keywords | origin.paths | {key: names for key, names in choices.items() if names}
    arguments = [repr(given.pop("X")) if "X" in given else "X"]
    arguments += [] if origin.count is None else [_written("k", origin.count)]
    arguments += [f"{name}={_written(name, value)}" for name, value in given.items()]
    arguments += [f"seed={origin.seed if origin.position is None else 'stream'}"]
    return f"clusterkit.{disclosure.result.method.name}({', '.join(arguments)})"


def _written(name: str, value: Any) -> str:
    is_column = name == "weights" and not isinstance(value, str)
    if is_column or (name == "na" and is_contact(str(value))):
        return name
    if isinstance(value, str | range | None):
        return repr(value)
    plain = np.asarray(value, object)
    items = [
        item.item() if isinstance(item, np.generic) else item for item in plain.flat[:_MOST_NUMBERS]
    ]
    is_plain = plain.size <= _MOST_NUMBERS and all(isinstance(i, int | float | str) for i in items)
    return repr(np.array(items, object).reshape(plain.shape).tolist()) if is_plain else name


def _css_colour(rgb: Floats) -> str:
    return "#" + bytes((255 * rgb).round().astype(np.uint8)).hex()


def _plain_number(value: float, largest: float, digits: int) -> str:
    """With separators only beside numbers of five digits, so that a year stays a year."""
    return f"{value + 0.0:{',' if largest >= 10_000 else ''}.{digits}g}"


def _chart_of(result: Result) -> Chart:
    view, strengths = View(result, most=_MOST_POINTS), result.strengths()
    (x, y), points = view.axes, view.framed(view.points)

    def placed(points: Floats) -> Floats:
        return np.column_stack([_along(x, points[:, 0]), 100 - _along(y, points[:, 1])])

    depths = np.ones(len(points)) if strengths is None else strengths[view.positions]
    shades = (np.nan_to_num(depths) * (_SHADES - 1)).round().astype(int)
    marks: dict[tuple[int, int], list[str]] = {}
    for shade, label, (across, down) in zip(
        shades.tolist(), view.labels.tolist(), placed(points).tolist(), strict=True
    ):
        marks.setdefault((shade, label), []).append(f"M{across:.1f} {down:.1f}h0")
    dots = [
        (
            _GREY
            if label < 0
            else _css_colour(shaded(label, np.array([shade / (_SHADES - 1)]))[0]),
            "".join(marks[shade, label]),
        )
        for shade, label in sorted(marks)
    ]
    centres = placed(view.framed(view.centres)).tolist()
    shape = 1.5
    if view.aspect and x.high > x.low:
        shape = float(np.clip((x.high - x.low) / (y.high - y.low) / view.aspect, 0.7, 2.5))
    return Chart(
        _scale(x, points[:, 0]),
        _scale(y, points[:, 1], is_whole=view.is_strip),
        dots,
        float(np.clip(45 / (len(points) or 1) ** 0.33, 3, 9)),
        [
            (j, across, down)
            for j, (across, down) in enumerate(centres)
            if math.isfinite(across + down)
        ],
        shape,
        len(points),
        int((points != view.points).any(axis=1).sum()),
        view.is_sample,
        strengths is not None,
    )


def _along(axis: Axis, values: Floats) -> Floats:
    low, high = axis.stretched(axis.widened(_MARGIN))
    return 50 + 100 * (axis.stretched(values) - float(low + high) / 2) / float(high - low or 1)


def _scale(axis: Axis, values: Floats, is_whole: bool = False) -> Scale:
    ticks = axis.round_values(is_whole)
    labels = [_plain_number(tick, abs(ticks).max(), 10) for tick in ticks]
    if max(map(len, labels)) > 9 and len({*(short := [f"{t:.3g}" for t in ticks])}) == len(ticks):
        labels = short
    edges = _along(axis, axis.edges_passed(values)).tolist()
    return Scale(axis, list(zip(_along(axis, ticks).tolist(), labels, strict=True)), edges)


def _examples_of(
    disclosure: Disclosure, profile: Profile, clusters: list[int], each: int, columns: list[str]
) -> Examples:
    result = disclosure.result
    schema, rows = result.model.schema, result.rows
    places = {name: j for j, name in enumerate(schema.names)}
    categories = [name for name in columns if name in schema.levels and name in profile.sources]
    levels = np.empty((len(clusters), each, len(categories)), np.intp)
    for at, category in enumerate(categories):
        own = [line for line, source in enumerate(profile.sources) if source == category]
        seats = _apportioned(profile.means[np.ix_(own, clusters)].T, each)
        levels[..., at] = np.array([places[profile.columns[line]] for line in own])[seats]
    positions = typical_rows(result, clusters, each, levels)
    labels, typed = disclosure.labels(np.concatenate(positions))

    def cell(values: Floats, column: str) -> str:
        if column in schema.levels:
            own = values[[source == column for source in schema.sources]]
            return "".join(compress(schema.levels[column], own == 1))
        value = values[places[column]]
        return "" if np.isnan(value) else _plain_number(value, abs(value), 7 if value % 1 else 15)

    def taken(part: Ints) -> Iterator[Floats]:
        """One by one, since sparse rows may be very wide."""
        return (rows.take(np.array([row]))[0] for row in part)

    lines = [
        [
            (row + 1, typed[row], [cell(values, column) for column in columns])
            for row, values in zip(part.tolist(), taken(part), strict=True)
        ]
        for part in positions
    ]
    return Examples(labels, columns, lines)


def _apportioned(shares: Floats, each: int) -> Ints:
    """For each cluster, a level for each of its rows: by D'Hondt's rule, so the commonest first."""
    quotients = (shares[:, :, None] / np.arange(1, each + 1)).reshape(len(shares), -1)
    return np.argsort(-quotients, axis=1, kind="stable")[:, :each] // each
