"""Whether a cell of text holds a long list of numbers, as an embedding saved in CSV does."""

import re
from collections.abc import Iterable
from itertools import islice

from clusterkit.data.schema import EMBEDDING

_NUMBER = r"(?>[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|NaN|inf))"
# One kind of mark all along, since "0,5 1,5" has decimal commas.
_RUN = "|".join(
    rf"{_NUMBER}(?:{mark}{_NUMBER}){{{EMBEDDING - 1},}}+"
    for mark in (r"\s*,\s*", r"\s*;\s*", r"\s*\|\s*", r"\s+")
)
# Slow to compile, so left to the tables that need them.
_BRACKETED, _BARE = rf"[\[{{(]\s*({_RUN})[\s,]*[\]}})]", rf"\s*({_RUN})\s*"
_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # as NumPy prints the items of a Python list
# Long lists whose numbers cannot be had from the text.
CUT_SHORT = re.compile(rf"[a-z(]*\[+\s*(?:{_NUMBER}[,\s]+){{3}}\.\.\.[,\s]+{_NUMBER}")
SPARSE = re.compile(r"\((1[6-9]|[2-9]\d|\d{3,}), ?\[[\d, ]*\], ?\[|SparseVector\(")
_SHORTEST = 2 * EMBEDDING - 1
_CELLS_TO_JUDGE = 5


def runs(cell: str) -> list[str]:
    """The long lists in a cell, without their brackets."""
    if len(cell) < _SHORTEST or sum(map(str.isdigit, cell[:2000])) < EMBEDDING:
        return []
    cell = _SCALAR.sub(r"\1", cell).replace('"', "").replace("'", "")
    return [bare[1]] if (bare := re.fullmatch(_BARE, cell)) else re.findall(_BRACKETED, cell)


def are_lists(cells: Iterable[str]) -> bool:
    """Going by a column's first cells that are not missing."""
    first = list(islice(cells, _CELLS_TO_JUDGE))
    found = sum(bool(runs(cell) or CUT_SHORT.match(cell) or SPARSE.match(cell)) for cell in first)
    return 2 * found > len(first)


def listed_numbers(cell: str) -> int:
    """How many numbers are in a cell's long lists."""
    return sum(len(re.findall(r"[^\s,;|]+", run)) for run in runs(cell))
