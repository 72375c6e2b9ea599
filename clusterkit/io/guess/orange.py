"""Orange's headers: a line of types and a line of roles under the names, or flags before them."""

import re

from clusterkit.io.guess.roles import DATES

DECLARATIONS = "Orange's types and roles"
_CATEGORIES = "categories"
# Why a column of each type or role is no feature. Each word may be cut to its first letter.
_BY_TYPE = {"continuous": None, "discrete": _CATEGORIES, "string": "text", "time": DATES}
_BY_TYPE |= {word[0]: why for word, why in _BY_TYPE.items()} | {"text": "text"}
_BY_ROLE = {role: f"marked as {role}" for role in ("class", "meta", "ignore", "weight")}
_BY_ROLE |= {word[0]: why for word, why in _BY_ROLE.items()}


def declared(lines: list[list[str]]) -> tuple[list[str], dict[int, str]] | None:
    """From three lines: what those under the names hold, and the columns ruled out.

    In place of a type, a discrete column may list its values.
    """
    if len(lines) < 3 or len(lines[1]) != len(lines[0]):
        return None
    types, marks = lines[1], [cell.split() for cell in lines[2]]
    typed = sum(cell in _BY_TYPE for cell in types)
    if not typed or not all(cell in _BY_TYPE or " " in cell or not cell for cell in types):
        return None
    has_roles = all(word in _BY_ROLE or "=" in word for words in marks for word in words)
    # A row of data may be letters too, but then so is the next.
    is_spelled_out = any(cell in ("continuous", "discrete") for cell in types)
    if not (is_spelled_out or (not all(marks) if has_roles else _is_over_numbers(*lines[1:]))):
        return None
    reasons = {c: _BY_TYPE.get(cell, _CATEGORIES) for c, cell in enumerate(types) if cell}
    if has_roles:
        reasons |= {c: _BY_ROLE[w] for c, words in enumerate(marks) for w in words if w in _BY_ROLE}
    return [DECLARATIONS] * (1 + has_roles), {c: why for c, why in reasons.items() if why}


def _is_over_numbers(types: list[str], row: list[str]) -> bool:
    under = [cell for kind, cell in zip(types, row, strict=False) if kind == "c"]
    is_numeric = all(re.fullmatch(r"[-+.\deE?]*", cell) for cell in under)
    return bool(under) and is_numeric and all(cell in _BY_TYPE for cell in types if cell)


def ruled_out_by_names(names: list[str]) -> dict[int, str]:
    """As in "cD#species" and "mS#name"."""
    flags = ((column, re.match(r"([cmi])[CDST]#\w", name)) for column, name in enumerate(names))
    return {column: _BY_ROLE[found[1]] for column, found in flags if found}
