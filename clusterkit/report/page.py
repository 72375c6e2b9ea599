"""A fit as one page of HTML that stands alone."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, zip_longest
from pathlib import PurePath

import numpy as np

from clusterkit.data.rows import local
from clusterkit.data.schema import level_name, lists_once
from clusterkit.errors import OptionError
from clusterkit.evaluate.disclosure import Disclosure
from clusterkit.evaluate.profile import Profile, explained
from clusterkit.io.destination import Destination
from clusterkit.io.guard import refuse_overwrites
from clusterkit.methods.base_result import Result
from clusterkit.report import verdicts
from clusterkit.report.account import account_of, command_line, python_call, rows_left_out
from clusterkit.report.chart import chart_of, css_colour, plain_number
from clusterkit.report.content import worded
from clusterkit.report.examples import examples_of
from clusterkit.report.figures import colour
from clusterkit.report.markup import filled
from clusterkit.report.showing import result_content
from clusterkit.report.wording import cluster_words, numbers, percent, telling_lines
from clusterkit.spelling import with_keywords
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.words import count, listing

_MOST_CLUSTERS, _BAND = 60, 10  # a band is as many as fit across a sheet of paper
_FIRST_LINES, _FIRST_OTHERS, _MOST_LINES = 30, 6, 500
_TYPICAL_COLUMNS, _QUOTED_ROWS = 6, 3
_DEEPEST = 2.0  # deviations from the overall mean, at which a bar or a shade is full
_ABOVE, _BELOW = np.array([0.96, 0.62, 0.33]), np.array([0.45, 0.68, 0.88])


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
        local(result.rows, "--report")
        refuse_overwrites(
            [("the input", result.source.name)], [("the page", self._destination.path)]
        )
        if typed:
            said = list(map(disclosure.scrubbed, warnings))
            page = _page(disclosure, command_line(typed, result.seed), said, str)
        else:
            page = _page(disclosure, python_call(disclosure), result.warnings, with_keywords)
        with self._destination.open() as sink:
            sink.write(page.encode())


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
        left_out=list(rows_left_out(result)),
        quotes=quotes,
        explained=None if share is None else percent(share),
        verdict=list(worded(verdicts.groups_report(result), spelled)),
        warnings=list(dict.fromkeys(map(spelled, warnings))),
        cards=cards,
        chart=chart_of(result),
        bands=[[cards[at] for at in band] for band in bands],
        lines=lines,
        more_lines=more_lines,
        every_line=len(profile.columns),
        omitted=listing([f"{name} ({why})" for name, why in profile.omitted]),
        typical=examples_of(disclosure, profile, shown, each, exemplified)
        if has_examples
        else None,
        has_categories=any(name in model.schema.levels for name in exemplified),
        stability=list(verdicts.stability_report(result)),
        votes=list(verdicts.votes_report(result)),
        account=list(account_of(result, spelled)),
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
    return f"--c:{css_colour(colour(cluster))};--on:{'#111' if is_light else '#fff'}"


def _shade(depth: float) -> str:
    return css_colour(1 - abs(depth) * (1 - (_ABOVE if depth > 0 else _BELOW)))


def _grouped(values: Floats) -> list[str]:
    largest, texts = np.abs(np.nan_to_num(values)).max(), numbers(values)
    return [
        plain_number(int(text), largest, 15)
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
            stability = f"{verdicts.stability_word(overlaps[j])} ({overlaps[j]:.2f})"
        size, share = int(profile.sizes[j]), float(profile.shares[j])
        cards.append(Card(j, names[j], size, share, words[j], lines, stability))
    return cards
