"""The rows that stand best for each cluster, and what their table calls them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from clusterkit.data.rows import local
from clusterkit.data.schema import in_embedding
from clusterkit.evaluate.result import Result
from clusterkit.io import arrow
from clusterkit.io.blocks import read_ahead
from clusterkit.io.table import Table
from clusterkit.support.arrays import Flags, Floats, Ints, chunks
from clusterkit.support.threads import one_blas_thread

# Rows x columns x centres that are measured, in all, and the rows of a cluster whatever that takes.
_MOST_WORK, _LEAST_ROWS = 1 << 27, 200
_JUDGED_ROWS = 200


def typical_rows(
    result: Result, clusters: Sequence[int], each: int, levels: Ints | None = None
) -> list[Ints]:
    """Positions, the best first: by membership where there is one, and else by distance.

    `levels` is (clusters, each, categories): the columns of the levels that a row should have if it
    can. Distance alone would trade a common level for a closer fit in the columns that go with it.
    A cluster too large to measure quickly is represented by evenly spaced rows.
    """
    model, rows = result.model, local(result.rows)
    width = 1 if rows.is_sparse else rows.p
    most = max(_LEAST_ROWS, _MOST_WORK // (width * model.k * len(clusters)))

    def faults(positions: Ints, cluster: int, wanted: Ints) -> Floats:
        """Lines: remoteness, gaps, and for each place the number of levels that a row lacks."""
        X = rows.compact(positions)
        lacking = (X[:, wanted] != 1).sum(axis=2).T if wanted.size else np.zeros((1, X.shape[0]))
        # A row with gaps lies near its centre for want of cells that could differ.
        return np.vstack([model.remoteness(X, cluster), _has_gaps(X), lacking])

    def best(cluster: int, wanted: Ints) -> Ints:
        members = np.flatnonzero(cluster + 1 == result.IDX)
        if not len(members):
            return members
        members = members[:: math.ceil(len(members) / most)]
        parts = chunks(len(members), max(width, model.k))
        remoteness, gaps, *lacking = np.hstack([faults(members[p], cluster, wanted) for p in parts])
        orders = [np.lexsort((remoteness, line, gaps))[:each].tolist() for line in lacking]
        chosen: list[int] = []
        for order in islice(cycle(orders), min(each, len(members))):
            chosen.append(next(at for at in order if at not in chosen))
        return np.asarray(members[chosen])

    levels = np.empty((len(clusters), each, 0), np.intp) if levels is None else levels
    with one_blas_thread():
        return [best(*pair) for pair in zip(clusters, levels, strict=True)]


def _has_gaps(X: Floats) -> Flags:
    return np.asarray(np.isnan(X @ np.zeros(X.shape[1])))  # this serves sparse rows too


def cells_at(table: Table, names: Sequence[str], positions: Ints) -> dict[int, list[str]]:
    """These columns of these rows, as they were typed."""
    columns, cells, first = [table.names.index(name) for name in names], {}, 0

    for block in read_ahead(lambda make: make(), table.blocks()):
        for row in positions[(positions >= first) & (positions < first + block.rows)].tolist():
            line = slice(row - first, row - first + 1)
            cells[row] = [arrow.to_strings(block.cells(line, [c]))[0].strip() for c in columns]
        first += block.rows
        if first > positions.max(initial=0):
            break
    return cells


@dataclass
class Quotes:
    column: str
    rows: list[list[tuple[int, str]]]  # by cluster: each row's number and its text, on one line


def quotes_of(
    result: Result, names: Collection[str], clusters: Sequence[int], each: int
) -> Quotes | None:
    """What clusters of embeddings hold, told by the best text among the columns `names`."""
    names = {name for name, _ in result.left_out if name in names}
    if not (names and result.reopen and in_embedding(result.columns).any()):
        return None
    with result.reopen() as table:
        if (column := _text_column(table, names)) is None:
            return None
        positions = typical_rows(result, clusters, each)
        cells = cells_at(table, [column], np.concatenate(positions))
    rows = [[(r + 1, " ".join(cells[r][0].split())) for r in part.tolist()] for part in positions]
    return Quotes(column, rows)


def _text_column(table: Table, names: set[str]) -> str | None:
    """The longest prose, going by the first rows; or else the longest words, such as file names."""
    block = next(block for make in table.blocks() if (block := make()).rows)
    merits: dict[str, tuple[bool, int]] = {}
    for column, name in enumerate(table.names):
        if name not in names or column in table.unusable:
            continue
        cells = {cell.strip() for cell in arrow.to_strings(block.text(column)[:_JUDGED_ROWS])}
        # A number may have an exponent, and a time a T and a Z.
        worded = [cell for cell in cells if sum(map(str.isalpha, cell[:200])) > 2]
        if len(worded) > max(1, len(cells) / 2):
            prose = sum(" " in cell or not cell.isascii() for cell in worded)  # Chinese has no gaps
            merits[name] = 2 * prose > len(worded), sum(map(len, worded))
    return max(merits, key=merits.__getitem__, default=None)
