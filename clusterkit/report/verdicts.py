"""Reports on the choice of k, on stability, and on whether the data show groups at all."""

from typing import TYPE_CHECKING

from clusterkit.evaluate.result import Result
from clusterkit.report.content import MOST_CLUSTERS, Content, Grid

if TYPE_CHECKING:
    from clusterkit.evaluate.choosing_k import Evaluation
    from clusterkit.evaluate.valleys import Grouping

# The least overlap that earns each word.
_WORDS = (0.85, "very stable"), (0.75, "stable"), (0.6, "doubtful"), (0.0, "unstable")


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


def judgement_report(result: Result) -> Content:
    yield from stability_report(result)
    yield from groups_report(result)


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
