"""Reports as HTML, for a notebook or a page. The templates escape all that is put into them."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from clusterkit.errors import DataError
from clusterkit.evaluate.result import Result
from clusterkit.report.content import Content, Grid, worded
from clusterkit.report.summary import (
    columns_report,
    comparison_report,
    evaluation_report,
    fit_report,
)
from clusterkit.vocabulary import printable, with_keywords

if TYPE_CHECKING:
    from clusterkit.evaluate.choosing_k import Evaluation
    from clusterkit.evaluate.comparison import Contest

_LONG_NAME, _WORD_ENDS = 12, re.compile(r"(?<=[_.])(?=\D)|(?<=[a-z])(?=[A-Z])")


def result_html(result: Result) -> str:
    try:
        return _view(chain([result.title], result_content(result)))
    except DataError as error:  # the rows have changed, which must not fail the notebook's cell
        return _notebook_view([result.title, str(error)])


def evaluation_html(evaluation: Evaluation) -> str:
    return _view(evaluation_report(evaluation))


def comparison_html(contests: Sequence[Contest], truth: str, classes: Sequence[str]) -> str:
    return _view(comparison_report(contests, truth, classes))


def _view(content: Content) -> str:
    return _notebook_view(worded(content, with_keywords))


def _notebook_view(content: Iterable[str | Grid]) -> str:
    """What the terminal would show."""
    return filled("notebook.html", content=content)


def result_content(result: Result) -> Content:
    source = result.source
    yield from columns_report(
        source.name, source.rows.n, result.model.schema, source.left_out, source.notes
    )
    yield from fit_report(result)


def filled(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str and not value.isprintable() else value


def _breakable(name: str) -> Markup:
    """A name such as NumWebVisits or heart_rate_max, which may now wrap between its words."""
    parts = _WORD_ENDS.split(printable(name)) if len(name) > _LONG_NAME else [printable(name)]
    return Markup("<wbr>").join(parts)


def _unwrapped(content: Iterable[str | Grid]) -> list[str | Grid]:
    """An indented line carries on the one before, which a browser wraps for itself."""
    items: list[str | Grid] = []
    for item in content:
        if isinstance(item, str) and item[:1] == " " and items and isinstance(items[-1], str):
            item = f"{items.pop()} {item.strip()}"
        items.append(item)
    return items


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("clusterkit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(breakable=_breakable, unwrapped=_unwrapped)
    return templates
