"""What results, evaluations and comparisons show in a notebook: the command's own report."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from clusterkit.errors import DataError
from clusterkit.evaluate.result import Result
from clusterkit.report.content import Content, worded
from clusterkit.report.markup import notebook_view
from clusterkit.report.summary import (
    columns_report,
    comparison_report,
    fit_report,
)
from clusterkit.report.verdicts import evaluation_report
from clusterkit.vocabulary import with_keywords

if TYPE_CHECKING:
    from clusterkit.evaluate.choosing_k import Evaluation
    from clusterkit.evaluate.comparison import Contest


def result_content(result: Result) -> Content:
    source = result.source
    yield from columns_report(
        source.name, source.rows.n, result.model.schema, source.left_out, source.notes
    )
    yield from fit_report(result)


def _view(content: Content) -> str:
    return notebook_view(worded(content, with_keywords))


def result_html(result: Result) -> str:
    try:
        return _view(chain([result.title], result_content(result)))
    except DataError as error:  # the rows have changed, which must not fail the notebook's cell
        return notebook_view([result.title, str(error)])


def evaluation_html(evaluation: Evaluation) -> str:
    return _view(evaluation_report(evaluation))


def comparison_html(contests: Sequence[Contest], truth: str, classes: Sequence[str]) -> str:
    return _view(comparison_report(contests, truth, classes))
