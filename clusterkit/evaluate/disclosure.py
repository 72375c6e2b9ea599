"""The one gate between a table's text and the summaries that people pass on.

The page, the profile, a workbook's extra sheets and plots are made from a `Disclosure`, never from
the result itself. What it withholds is not in it, so no summary can show that by mistake.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from clusterkit.data.input import Input
from clusterkit.data.rows import local
from clusterkit.data.schema import Schema, level_name
from clusterkit.errors import DataWarning, OptionError, warn
from clusterkit.evaluate.profile import MANY_LEVELS, Profile, clustered_lines, level_rows, ranked
from clusterkit.evaluate.result import Result
from clusterkit.evaluate.typical import Quotes, cells_at, quotes_of
from clusterkit.io.columns import IDENTIFIER
from clusterkit.io.guess.roles import why_private
from clusterkit.io.intake import with_choices
from clusterkit.options import TRUTH, Selection
from clusterkit.support.arrays import Ints
from clusterkit.support.threads import one_blas_thread
from clusterkit.vocabulary import listing

OTHER = "(other)"
_MOST_LEVELS, _LEAST_ROWS = 20, 5
_MOST_LABELS = 6


class Disclosure:
    """`show` and `hide` add to those of the fit."""

    def __init__(
        self, result: Result, show: Selection | None = None, hide: Selection | None = None
    ) -> None:
        self._result, self._source = result, with_choices(result.source, show, hide)
        self.shown, self._hidden = self._source.shown, self._source.hidden
        clustered = set(result.model.schema.owners(self._source.header))
        for name in clustered.intersection(self._hidden):
            raise OptionError(f'"{name}" was clustered, so hiding it takes a new fit with --hide')

    def _levels(self, column: str, rows: Mapping[str, float], is_used: bool = False) -> list[str]:
        """What stands for each of a column's levels, given the rows at each."""
        if column in self.shown:
            return list(rows)
        if column in self._hidden or _why_withheld(column, rows, is_used):
            return [OTHER] * len(rows)
        return [level if count >= _LEAST_ROWS else OTHER for level, count in rows.items()]

    @property
    def own_schema(self) -> Schema:
        """For finding the columns that a caller names, and never for showing."""
        return self._result.model.schema

    def scrubbed(self, message: str) -> str:
        """A note or a warning without the cells that it quotes. Names of columns may stay."""
        known = {*self._source.header, *self._result.model.schema.columns}
        known.update(self._source.schema.units or ())
        rest = re.sub(r'"([^"]*)"', lambda m: "_" * len(m[0]) if m[1] in known else m[0], message)
        # A cell may hold quotes itself, so all from the first of them to the last must go.
        first, last = rest.find('"'), rest.rfind('"')
        return message if first < 0 else f"{message[:first]}(not shown){message[last + 1 :]}"

    @cached_property
    def result(self) -> Result:
        """A copy that has no way back to the table, and none of the text that is withheld."""
        original, source, schema = self._result, self._source, self._schema
        return original.reworded(
            replace(original.model, schema=schema),
            replace(
                source,
                schema=schema,
                notes=list(map(self.scrubbed, source.notes)),
                truth_names=self._classes(source),
                reopen=None,
                locate=_nowhere,
                index=None,
            ),
            list(map(self.scrubbed, original.warnings)),
        )

    @cached_property
    def _schema(self) -> Schema:
        schema = self._result.model.schema
        if not schema.levels:
            return schema
        rows = dict(zip(schema.names, level_rows(self._result), strict=True))
        levels, names = {}, dict[str, str]()
        for column, own in schema.levels.items():
            counts = {level: rows[level_name(column, level)] for level in own}
            levels[column] = self._levels(column, counts, is_used=True)
            pairs = zip(own, levels[column], strict=True)
            names |= {level_name(column, a): level_name(column, b) for a, b in pairs}
        return Schema([names.get(name, name) for name in schema.names], schema.units, levels)

    def _classes(self, source: Input) -> list[str]:
        if not (source.truth_names and (column := source.left_out_as(TRUTH))):
            return source.truth_names
        rows = np.bincount(source.truth[source.truth >= 0], minlength=len(source.truth_names))
        return self._levels(column, dict(zip(source.truth_names, rows, strict=True)))

    @cached_property
    def profile(self) -> Profile:
        """Of every column of the table. A file must still be open the first time."""
        result, clustered = self._result, clustered_lines(self.result)
        others = [(name, why) for name, why in result.left_out if name not in self._hidden]
        if not (others and result.reopen):
            if others:
                names = listing([name for name, _ in others])
                problem = "the columns that were not clustered are not at hand"
                warn(DataWarning(f"{problem}, so the profile lacks {names}"))
            return replace(ranked(clustered), omitted=others, stability=result.known_stability)
        from clusterkit.evaluate.unclustered import Unclustered

        found = Unclustered(result.IDX, local(result.rows).weights, clustered)
        with result.reopen() as table, one_blas_thread():
            found.read(table, dict(others))
        parts, omitted = [clustered], dict(found.omitted)
        omitted |= {c: IDENTIFIER for c in found.identifiers if c not in self.shown}
        parts += [lines for name, lines in found.numbers.items() if name not in omitted]
        for name, rows in found.rows.items():
            if name not in self.shown and (why := _why_withheld(name, rows)):
                omitted.setdefault(name, why)
            elif name not in omitted:
                parts.append(found.level_lines(name, self._levels(name, rows)))
        reasons = [(name, omitted[name]) for name, _ in others if name in omitted]
        return replace(ranked(*parts), omitted=reasons, stability=result.known_stability)

    def labels(self, positions: Ints) -> tuple[list[str], dict[int, list[str]]]:
        """The columns that were asked for to tell rows apart, and these rows' cells in them."""
        source, left_out = self._source, dict(self._source.left_out)
        names = [name for name in self.shown if name in left_out][:_MOST_LABELS]
        cells: dict[int, list[str]] = {row: [] for row in positions.tolist()}
        if not (source.reopen and names and len(positions)):
            names = []
        else:
            with source.reopen() as table:
                cells = cells_at(table, names, positions)
        if source.index_name not in self.shown:
            return names, cells
        indexed = {row: [str(source.index[row]), *others] for row, others in cells.items()}
        return [str(source.index_name), *names], indexed

    def quotes(self, clusters: list[int], each: int) -> Quotes | None:
        return quotes_of(self._result, self.shown, clusters, each)

    def told(self, with_rows: bool) -> list[str]:
        """The columns of text whose values a summary holds. `with_rows`, it lists typical ones."""
        profile, left_out = self.profile, dict(self._source.left_out)
        lines = zip(profile.sources, profile.columns, profile.is_level, strict=True)
        names = [
            own for own, name, is_level in lines if is_level and name != level_name(own, OTHER)
        ]
        labels = [c for c in self.shown if c in left_out or c == self._source.index_name]
        return list(dict.fromkeys(names + labels * with_rows))


def _nowhere(row: int, column: str | None) -> str:
    return ""


def _why_withheld(column: str, rows: Mapping[str, float], is_used: bool = False) -> str | None:
    if why := why_private(column, rows.keys()):
        return why
    if len(rows) > _MOST_LEVELS and not is_used:
        return MANY_LEVELS
    return None if max(rows.values(), default=0) >= _LEAST_ROWS else "only rare levels"
