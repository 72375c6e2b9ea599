"""The typical rows of each cluster, as a table to show."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from clusterkit.evaluate.disclosure import Disclosure
from clusterkit.evaluate.profile import Profile
from clusterkit.evaluate.typical import typical_rows
from clusterkit.report.chart import plain_number
from clusterkit.support.arrays import Floats, Ints


@dataclass
class Examples:
    labels: list[str]
    columns: list[str]
    rows: list[list[tuple[int, list[str], list[str]]]]  # by cluster: number, labels and values


def examples_of(
    disclosure: Disclosure, profile: Profile, clusters: list[int], each: int, columns: list[str]
) -> Examples:
    result = disclosure.result
    schema, rows = result.model.schema, result.rows
    places = {name: j for j, name in enumerate(schema.names)}
    categories = [name for name in columns if name in schema.levels and name in profile.sources]
    levels = np.empty((len(clusters), each, len(categories)), np.intp)
    for at, category in enumerate(categories):
        own = [line for line, source in enumerate(profile.sources) if source == category]
        seats = _apportioned(profile.means[np.ix_(own, clusters)].T, each)
        levels[..., at] = np.array([places[profile.columns[line]] for line in own])[seats]
    positions = typical_rows(result, clusters, each, levels)
    labels, typed = disclosure.labels(np.concatenate(positions))

    def cell(values: Floats, column: str) -> str:
        if column in schema.levels:
            own = values[[source == column for source in schema.sources]]
            return "".join(compress(schema.levels[column], own == 1))
        value = values[places[column]]
        return "" if np.isnan(value) else plain_number(value, abs(value), 7 if value % 1 else 15)

    def taken(part: Ints) -> Iterator[Floats]:
        """One by one, since sparse rows may be very wide."""
        return (rows.take(np.array([row]))[0] for row in part)

    lines = [
        [
            (row + 1, typed[row], [cell(values, column) for column in columns])
            for row, values in zip(part.tolist(), taken(part), strict=True)
        ]
        for part in positions
    ]
    return Examples(labels, columns, lines)


def _apportioned(shares: Floats, each: int) -> Ints:
    """For each cluster, a level for each of its rows: by D'Hondt's rule, so the commonest first."""
    quotients = (shares[:, :, None] / np.arange(1, each + 1)).reshape(len(shares), -1)
    return np.argsort(-quotients, axis=1, kind="stable")[:, :each] // each
