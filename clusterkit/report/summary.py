"""The reports for people: on a fit, a prediction, a comparison and the choice of k."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clusterkit.data.preparation import FillGaps
from clusterkit.data.schema import Schema, lists_once
from clusterkit.evaluate.comparison import Agreement, agreement
from clusterkit.evaluate.result import Result
from clusterkit.methods.model import Model
from clusterkit.options import BY_REQUEST, TRUTH, is_auto
from clusterkit.report.clusters import clusters_report, percent
from clusterkit.report.content import LINE_WIDTH, MOST_CLUSTERS, Content, Grid, clipped, text_width
from clusterkit.report.hints import advice
from clusterkit.saving.outputs import comparison_table
from clusterkit.support.arrays import Ints
from clusterkit.vocabulary import count, listing

if TYPE_CHECKING:
    from clusterkit.evaluate.choosing_k import Evaluation
    from clusterkit.evaluate.comparison import Contest
    from clusterkit.evaluate.groups import Grouping

_MOST_CLASSES, _MOST_NAMES, _FEW, _LIST_LINES, _TITLE_WIDTH = 10, 20, 6, 3, 20
_ALL_NAMED = 30  # up to this many clustered columns, none goes unnamed
_COMPARED = {"k": "", "method": "", "objective": "g", "iterations": "", "seconds": ".4f"}
# The least overlap that earns each word.
_WORDS = (0.85, "very stable"), (0.75, "stable"), (0.6, "doubtful"), (0.0, "unstable")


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
        yield from _truth_report(score, column, classes)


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


def _truth_report(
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


def judgement_report(result: Result) -> Content:
    yield from stability_report(result)
    yield from groups_report(result)


_COMPARED |= {"operations": ",", "agreement": ".1%", "accuracy": ".1%", "adjusted_rand": ".4f"}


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
        yield from _truth_report(score, truth or "", classes, f"{method} at k = {last.k}")


def evaluation_report(evaluation: Evaluation) -> Content:
    yield _criteria(evaluation)
    yield from _units(evaluation)
    best = evaluation.optimal_k
    if best is None:
        yield "No criterion is defined for this k; give a range such as 1:10."
        return
    agreeing = [name for name, k in evaluation.choices.items() if k == best]
    yield f"Optimal k = {best}, by {', '.join(agreeing)}."
    yield from _doubts(evaluation)
    grouping = evaluation.grouping
    if grouping and (grouping.found is False or grouping.needs_scaling):
        yield from _groups(grouping)


def votes_report(result: Result) -> Content:
    if votes := result.votes:
        yield _criteria(votes)
        yield from _units(votes)
        agreeing = [name for name, k in votes.choices.items() if k == result.model.k]
        yield f"Chose k = {result.model.k}, by {', '.join(agreeing) or 'default'}."
        if votes.umpire and votes.dissent:
            yield f"Clusters of one or two rows flatter the others, so {votes.umpire} decides."
        yield from _doubts(votes)


def _criteria(evaluation: Evaluation) -> Grid:
    choices, ks = evaluation.choices, evaluation.k.tolist()
    columns = [list(map(str, ks)), [f"{total:g}" for total in evaluation.totals]]
    for name, values in evaluation.criteria.items():
        marks = [" *" if k == choices.get(name) else "  " for k in ks]
        columns.append(
            [
                f"{value:.4f}{mark}" if abs(value) < 1e9 else f"{value:.4g}{mark}"
                for value, mark in zip(values, marks, strict=True)
            ]
        )
    header = ["k", "total", *(f"{name}  " for name in evaluation.criteria)]
    return Grid(header, list(zip(*columns, strict=True)))


def _units(evaluation: Evaluation) -> Content:
    if "silhouette" in evaluation.criteria and evaluation.distance == "sqeuclidean":
        yield "The silhouette is on squared distances, as in MATLAB."


def _doubts(evaluation: Evaluation) -> Content:
    backers: dict[int, list[str]] = {}
    for name, k in evaluation.dissent.items():
        backers.setdefault(k, []).append(name)
    picks = [f"{' and '.join(by)} pick{'s' * (len(by) == 1)} {k}" for k, by in backers.items()]
    if picks:
        yield f"The criteria disagree: {'; '.join(picks)}."
    if len(evaluation.k) > 1 and evaluation.optimal_k == evaluation.k[-1]:
        yield f"{evaluation.optimal_k} is the largest k tried, so a larger one may be better still."


def stability_word(overlap: float) -> str:
    """Of the overlap as it is printed."""
    return next((word for least, word in _WORDS if round(overlap, 2) >= least), "empty")


def stability_report(result: Result) -> Content:
    if result.known_stability is None:
        return
    overlaps = list(enumerate(result.known_stability.tolist(), 1))
    shown = sorted(sorted(overlaps, key=lambda pair: pair[1])[:MOST_CLUSTERS])
    rows = [[str(number), f"{overlap:.2f}", stability_word(overlap)] for number, overlap in shown]
    caption = "How well each cluster comes back when the rows are resampled (1 is always):"
    yield Grid(["cluster", "stability", ""], rows, left=(2,), caption=caption)
    if len(shown) < len(overlaps):
        yield f"(showing the {len(shown)} least stable of {len(overlaps):,} clusters)"


def groups_report(result: Result) -> Content:
    """After a search for the count, or for stability: both may be taken for proof of groups."""
    if result.known_stability is not None or result.votes or result.validity:
        yield from _groups(result.grouping)


def _groups(grouping: Grouping) -> Content:
    if grouping.found is None and grouping.has_few_rows:
        yield "There are too few rows to tell whether the data have groups."
    elif grouping.found is None:
        yield "The test for groups cannot tell whether these data have any."
    elif not grouping.found:
        yield "The data show no groups: any clusters are slices of one cloud."
    elif not grouping.needs_scaling:
        yield "The data show groups: the rows thin out between some of them."
    else:
        yield "The data show groups only with the columns on one scale; try --standardize."
