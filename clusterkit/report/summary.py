"""The report for people: columns, clusters, and agreement with known classes."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clusterkit.data.preparation import FillGaps
from clusterkit.data.schema import Schema, lists_once
from clusterkit.evaluate.agreement import Agreement, agreement
from clusterkit.io.requests import BY_REQUEST, TRUTH
from clusterkit.methods.base_result import Result
from clusterkit.methods.model import Model
from clusterkit.options import is_auto
from clusterkit.report.clusters import clusters_report
from clusterkit.report.content import LINE_WIDTH, MOST_CLUSTERS, Content, Grid, clipped, text_width
from clusterkit.report.hints import advice
from clusterkit.report.verdicts import judgement_report, votes_report
from clusterkit.report.wording import percent
from clusterkit.saving.outputs import comparison_table
from clusterkit.support.arrays import Ints
from clusterkit.support.words import count, listing

if TYPE_CHECKING:
    from clusterkit.evaluate.comparison import Contest

_MOST_CLASSES, _MOST_NAMES, _FEW, _LIST_LINES, _TITLE_WIDTH = 10, 20, 6, 3, 20
_ALL_NAMED = 30  # up to this many clustered columns, none goes unnamed
_COMPARED = {"k": "", "method": "", "objective": "g", "iterations": "", "seconds": ".4f"}
_COMPARED |= {"operations": ",", "agreement": ".1%", "accuracy": ".1%", "adjusted_rand": ".4f"}


def columns_report(
    source: str, rows: int, schema: Schema, left_out: Sequence[tuple[str, str]], notes: list[str]
) -> Content:
    names = lists_once(schema.columns)
    opening = f"{source}: {count(rows, 'row')}; using {count(len(names), 'column')}:"
    yield from _listed(opening, names, is_whole=len(names) <= _ALL_NAMED)
    # Text is never clustered unasked, so the other reasons are the news.
    unasked = sorted(left_out, key=lambda pair: len(left_out) > _FEW and pair[1] == "text")
    if items := [f"{name} ({why})" for name, why in unasked if why not in BY_REQUEST]:
        yield from _listed("Left out:", items)
    yield from (f"Note: {note}" for note in notes)


def _listed(opening: str, items: Sequence[str], is_whole: bool = False) -> list[str]:
    """As many of the items as a few lines hold, unless the list is to be whole."""
    for most in range(len(items) if is_whole else min(len(items), _MOST_NAMES), 0, -1):
        lines = [opening]
        for item in re.split("(?<=,) ", listing(items, most)):
            # A line that is too long whatever happens might as well be whole.
            if text_width(f"{lines[-1]} {item}") > LINE_WIDTH >= text_width(opening):
                lines.append(" ")
            lines[-1] += f" {item}"
        if is_whole or len(lines) <= _LIST_LINES:
            break
    return lines


def fit_report(result: Result) -> Content:
    k, source = result.model.k, result.source
    yield from votes_report(result)
    if result.validity:
        rows = [
            [str(c), f"{value:.4g}", "chosen" * (c == k)] for c, value in result.validity.items()
        ]
        yield Grid(["c", "Xie-Beni", ""], rows, stands_apart=False)
        yield f"c = {k}: {result.iterations} iterations, obj. fcn = {result.objective:f}"
    if is_auto(result.origin.keywords.get("exponent")):
        exponent = result.model.fields()["exponent"]
        yield f"Exponent {exponent:.4g}, estimated from the numbers of rows and columns."
    if result.model.preparation.step(FillGaps):
        filled = count(result.rows_with_gaps, "row")
        yield f"Filled gaps in {filled} with each column's {result.origin.filling}."
    yield from clusters_report(result)
    if result.lower_total is not None:
        way = "; --refine keeps any gain" * result.can_refine
        yield f"A search found a total of {result.lower_total:g}, which is not clearly better{way}."
    elif (ends := result.disagreement) and result.can_refine:
        totals = f"{ends[0]:g} to {ends[1]:g}"
        yield f"The replicates disagree ({totals}); --refine searches for a lower total."
    yield from judgement_report(result)
    yield from advice(result, source)
    if source.truth is not None and (column := source.left_out_as(TRUTH)):
        score = agreement(result.labels, k, source.truth, len(source.truth_names))
        classes = [] if column in source.hidden else source.truth_names
        yield from truth_report(score, column, classes)


def disclosure_report(names: Sequence[str], holder: str, has_every_cell: bool = False) -> Content:
    """`names` are the columns of text whose values a summary holds."""
    held = (
        f"values of these text columns: {listing(names, _ALL_NAMED)}" if names else "no cell's text"
    )
    yield f"{holder} holds {held}. --show LIST adds columns, and --hide LIST removes them."
    if has_every_cell:
        yield 'Its sheet "rows" holds every cell not hidden; --emit profile writes one without it.'


def prediction_report(source: str, model: Model, sizes: Ints, notes: list[str]) -> Content:
    """`sizes` counts the rows without a cluster, then those in each."""
    yield from columns_report(source, int(sizes.sum()), model.schema, (), notes)
    columns = {"cluster": [clipped(title, _TITLE_WIDTH) for title in model.titles]}
    columns["size"] = [f"{size:,}" for size in sizes[1:]]
    tallies = {"share": sizes[1:]} | (
        {"in training": model.baseline.sizes} if model.baseline else {}
    )
    for heading, counts in tallies.items():
        columns[heading] = list(map(percent, counts / (counts.sum() or 1)))
    rows = list(zip(*columns.values(), strict=True))[:MOST_CLUSTERS]
    if sizes[0]:
        rows.append(("none", f"{sizes[0]:,}", *[""] * (len(columns) - 2)))
    yield Grid(list(columns), rows, left=(0,) if model.names else ())
    if model.k > MOST_CLUSTERS:
        yield f"(cut from {count(model.k, 'cluster')})"


def truth_report(
    score: Agreement, column: str, classes: Sequence[str], subject: str = "Clusters"
) -> Content:
    """Each count has its share of the cluster beside it. Classes under one name are pooled."""
    if len(set(classes)) > (len(classes) > 1):
        yield from _confusion(score, column, classes, subject)
    yield f"Matched accuracy {score.accuracy:.1%}, adjusted Rand index {score.adjusted_rand:.4f}"


def _confusion(score: Agreement, column: str, every: Sequence[str], subject: str) -> Content:
    classes = list(dict.fromkeys(every))
    places = {name: place for place, name in enumerate(classes)}
    confusion = np.zeros((len(score.confusion), len(classes)), np.int64)
    np.add.at(confusion.T, [places[name] for name in every], score.confusion.T)
    names = [clipped(name, _TITLE_WIDTH) for name in classes]

    def grid(shown: int) -> Grid:
        rows = [
            [
                str(j + 1),
                *(f"{n:,} {f'({n / max(1, counts.sum()):.0%})':>6}" for n in counts[:shown]),
                names[places[every[match]]] if match >= 0 else "-",
            ]
            for j, (counts, match) in enumerate(
                zip(confusion[:MOST_CLUSTERS], score.matches, strict=False)
            )
        ]
        caption = f'{subject} against "{column}":'
        return Grid(["cluster", *names[:shown], "matched to"], rows, caption=caption)

    shown = min(len(classes), _MOST_CLASSES)
    while shown > 1 and grid(shown).width > LINE_WIDTH:
        shown -= 1
    yield grid(shown)
    if len(confusion) > MOST_CLUSTERS or shown < len(classes):
        yield f"(cut from {len(confusion):,} clusters and {len(classes):,} classes)"


def comparison_report(
    contests: Sequence[Contest], truth: str | None, classes: Sequence[str]
) -> Content:
    table = comparison_table(contests)
    shown = [name for name in _COMPARED if name in table]
    cells = ([format(value, _COMPARED[name]) for value in table[name].tolist()] for name in shown)
    header = [name.replace("adjusted_rand", "adj. Rand") for name in shown]
    yield Grid(header, list(zip(*cells, strict=True)), left=(1,))
    yield "FCM's objective weights distances by U^m, so it cannot be compared with a k-means total."
    for contest in contests:
        if len(contest.ambiguous):
            found = count(len(contest.ambiguous), "row")
            numbers = listing(contest.ambiguous.tolist(), _MOST_NAMES)
            yield f"k = {contest.k}: FCM finds {found} ambiguous: {numbers}"
    last = contests[-1]
    for method, score in zip(("k-means", "FCM"), last.truth or (), strict=False):
        yield from truth_report(score, truth or "", classes, f"{method} at k = {last.k}")
