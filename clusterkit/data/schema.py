"""What is known of the columns that are clustered. A model keeps it, to read new rows alike."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from clusterkit.support.arrays import Flags

type Levels = Mapping[str, Sequence[str]]
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}
# From this length a list is taken for an embedding. Its coordinates mean nothing one by one, and
# numbers in other units would swamp them.
EMBEDDING = 16


@dataclass(frozen=True)
class Schema:
    names: list[str]
    units: list[str] | None = None  # what each column's numbers were written with, such as kg
    # Each category's levels in order, "" for an empty cell. `names` has "column=level" for each.
    levels: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def unnamed(cls, width: int) -> Schema:
        return cls([f"x{number}" for number in range(1, width + 1)])

    @property
    def sources(self) -> list[str]:
        return sources_of(self.names, self.levels)

    @property
    def columns(self) -> list[str]:
        return table_columns(self.names, self.levels)

    def owners(self, header: Sequence[str]) -> list[str]:
        """For each name, what a flag calls its column: a list's items go by the list's name."""
        known = set(header)
        stems = ((name, name.rpartition("[")[0]) for name in self.sources)
        return [stem if name not in known and stem in known else name for name, stem in stems]

    @property
    def is_level(self) -> Flags:
        return np.array([source in self.levels for source in self.sources])

    def differences(self, new: Schema) -> Iterator[str]:
        """How the columns of new rows are written otherwise than these."""
        fitted_in = dict(zip(self.names, self.units or (), strict=False))
        for name, now in zip(new.names, new.units or (), strict=False):
            was = fitted_in.get(name, now)
            # A bare 5 may well be $5 or 5 kg, but 5% is as often saved as 0.05.
            if was != now and ((was and now) or "%" in (was, now)):
                had, has = (f'"{unit}"' if unit else "bare numbers" for unit in (was, now))
                yield f'column "{name}" is in {has}, but the model was fitted in {had}'


def place_of(name: str) -> str | None:
    """Whether a name such as pickupLat or "Longitude (deg)" is a coordinate on the globe."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}
    return "latitude" if words & _LATITUDE else "longitude" if words & _LONGITUDE else None


def level_name(column: str, level: str) -> str:
    return f"{column}={level}"


def sources_of(names: Sequence[str], levels: Levels) -> list[str]:
    """For each name, the table's column that it comes from."""
    owners = {level_name(column, level): column for column in levels for level in levels[column]}
    return [owners.get(name, name) for name in names]


def table_columns(names: Sequence[str], levels: Levels) -> list[str]:
    """The same with each column once."""
    return list(dict.fromkeys(sources_of(names, levels)))


def list_of(name: str) -> str:
    """The list that a coordinate belongs to. Any other name stands for itself."""
    stem, _, place = name.rpartition("[")
    return stem if stem and place.endswith("]") and place[:-1].isdecimal() else name


def in_embedding(names: Sequence[str]) -> Flags:
    lists = list(map(list_of, names))
    lengths = Counter(lists)
    pairs = zip(names, lists, strict=True)
    return np.array([own != name and lengths[own] >= EMBEDDING for name, own in pairs], bool)


def lists_once(names: Sequence[str]) -> list[str]:
    """Distinct names, with "name (384 numbers)" in place of a list's coordinates."""
    lists = list(map(list_of, names))
    lengths = Counter(lists)
    told = (
        f"{own} ({lengths[own]:,} numbers)" if lengths[own] > 1 else name
        for name, own in zip(names, lists, strict=True)
    )
    return list(dict.fromkeys(told))
