"""Categories over several tables, each of which has found only its own levels."""

from collections.abc import Sequence

import numpy as np

from clusterkit.data.schema import table_columns
from clusterkit.io.categories import enforce_levels, identity, in_order
from clusterkit.io.guess.levels import why_no_category
from clusterkit.io.table import Features
from clusterkit.options import ColumnRequest, is_auto
from clusterkit.support.arrays import Floats


def _union(tables: Sequence[Features], name: str) -> list[str]:
    return in_order({level for table in tables for level in table.levels.get(name, ())})


def agreed(tables: Sequence[Features], request: ColumnRequest) -> tuple[list[str], list[str]]:
    """The columns that are categories, and those that a table took for one but are mere text."""
    names = list(dict.fromkeys(name for table in tables for name in table.levels))
    if not is_auto(request.categorical):
        return names, []
    rows = sum(len(table.values) for table in tables)
    numeric = {name for table in tables for name in table.names}
    refused = {name for table in tables for name, why in table.left_out if why != "empty"}
    unions = {name: _union(tables, name) for name in names if name not in numeric}
    texts = [
        name
        for name, own in unions.items()
        if name in refused or (len(own) > 2 and why_no_category(name, own, len(own), rows))
    ]
    return [name for name in unions if name not in texts], texts


def merged(tables: Sequence[Features], names: list[str]) -> dict[str, list[str]]:
    levels = {name: _union(tables, name) for name in names}
    for name in names:
        enforce_levels(name, len(levels[name]))
    return levels


def widened(table: Features, layout: Features) -> Floats:
    """One table's values, with zeros for the levels that only others have."""
    if table.names == layout.names or not layout.levels:
        return table.values
    places = {key: place for place, key in enumerate(_keys(layout))}
    values = np.zeros((len(table.values), len(places)))
    values[:, [places[key] for key in _keys(table)]] = table.values
    return values


def _keys(table: Features) -> list[tuple[int, str]]:
    """What tells each column from the others, however its name and level are spelled."""
    return [
        (place, identity(level))
        for place, source in enumerate(table_columns(table.names, table.levels))
        for level in table.levels.get(source, [""])
    ]
