"""A folder or a glob of files as one table, by the conventions of `pyarrow.dataset`.

Names that open with `_` or `.` are not data, and a folder such as `year=2020` gives its files a
column, the key. A key of whole numbers can be a feature, and any key a category.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from clusterkit.data.schema import Levels, level_name, sources_of, table_columns
from clusterkit.errors import DataError, OptionError
from clusterkit.io.byte_source import find_files
from clusterkit.io.categories import expanded_names, identity
from clusterkit.io.columns import TEXT, Finder
from clusterkit.io.opening import frame_features
from clusterkit.io.table import Features, Table
from clusterkit.options import EXCLUDED, UNNAMED, ColumnRequest, is_auto
from clusterkit.support.arrays import Floats

_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Keys:
    """The columns that one file has by its place in a folder."""

    values: dict[str, float] = field(default_factory=dict)  # those of whole numbers
    left_out: dict[str, str] = field(default_factory=dict)  # unless asked for, and why
    texts: dict[str, str] = field(default_factory=dict)  # every key, as a level

    def beyond(self, table: Table) -> list[str]:
        """A column that the file has itself needs no key."""
        return [name for name in self.values | self.left_out if name not in table.names]

    def stored(self, table: Table, names: Sequence[str], levels: Levels) -> tuple[str, ...]:
        """Those of `names` that must come from the file."""
        keys = self.beyond(table)
        sources = sources_of(names, levels)
        for name in sources:
            if name in keys and name not in self.values and name not in levels:
                raise DataError(f'the folder key "{name}" is text; name it in --categorical')
        stored = tuple(name for name, key in zip(names, sources, strict=True) if key not in keys)
        if not stored:
            raise OptionError("--columns must name a column of the files, not folder keys alone")
        return stored

    def widen(
        self, values: Floats, stored: Sequence[str], names: Sequence[str], levels: Levels
    ) -> Floats:
        """`values` of the `stored` columns, with keys put in to make `names`."""
        if len(stored) == len(names):
            return values
        places = {name: place for place, name in enumerate(names)}
        wide = np.empty((len(values), len(names)))
        cells = self.values | {
            level_name(key, level): float(identity(level) == identity(text))
            for key, text in self.texts.items()
            for level in levels.get(key, ())
        }
        wide[:] = [cells.get(name, np.nan) for name in names]
        wide[:, [places[name] for name in stored]] = values
        return wide

    def load(self, table: Table, request: ColumnRequest) -> Features:
        """As `table.load`, with the keys as columns after the file's own."""
        if not (keys := self.beyond(table)):
            return table.load(request)
        every = [*table.names, *keys]
        finder = Finder(table.name, every)
        excluded = [every[at] for at in request.refused(finder.select)]
        request = replace(request, hide=None)
        request = replace(request, exclude=[name for name in excluded if name not in keys])
        if is_auto(request.categorical):
            coded = [key for key in keys if self.values.get(key, 0) in (0, 1)]
        else:
            coded = [every[at] for at in finder.select(request.categorical or (), "--categorical")]
            request = replace(request, categorical=[name for name in coded if name not in keys])
        own = {key: [self.texts[key]] for key in coded if key in keys}
        reasons = {key: why for key, why in self.left_out.items() if key not in own}
        levels, wanted = request.levels | own, request.exact
        if request.exact is not None:
            request = replace(request, exact=self.stored(table, request.exact, levels))
        elif request.columns is not None:
            asked = [every[at] for at in finder.select(request.columns, "--columns")]
            request = replace(request, columns=self.stored(table, asked, levels))
            reasons = {name: UNNAMED for name in keys if name not in asked}
        reasons = reasons | dict.fromkeys(excluded, EXCLUDED)
        features = table.load(request)
        stored = features.names if features.levels else request.exact or features.names
        levels |= features.levels
        sources = table_columns(wanted or [*stored, *(k for k in keys if k not in reasons)], levels)
        levels = {name: levels[name] for name in sources if name in levels}
        names = expanded_names(sources, levels)
        units = dict(zip(stored, features.units, strict=True))
        unused = [(name, reasons[name]) for name in keys if name in reasons and name not in sources]
        return replace(
            features,
            values=self.widen(features.values, stored, names, levels),
            names=names,
            levels=levels,
            header=every,
            units=[units.get(name, "") for name in names],
            left_out=[*features.left_out, *unused],
        )


@dataclass(frozen=True)
class Part:
    path: str  # absolute
    name: str  # what tells it from the other parts, with any keys' folders
    keys: Keys

    def named(self, messages: list[str]) -> list[str]:
        return [f"{self.name}: {message}" for message in messages]


def find_parts(source: str) -> list[Part]:
    """The files of a folder or a glob, in natural order of their names."""
    root, paths = find_files(source)
    if not paths:
        raise DataError(f"{source}: no CSV, Parquet, JSON Lines or Arrow files found")
    typed = [_typed_keys(path.relative_to(root)) for path in paths]
    if not any(typed):
        root = Path(os.path.commonpath([path.parent for path in paths]))
    return [
        Part(os.path.abspath(path), os.path.relpath(path, root), keys)
        for path, keys in zip(paths, _keys(typed), strict=True)
    ]


def _typed_keys(path: Path) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in path.parent.parts)
    return {unquote(name): unquote(value) for name, sign, value in pairs if name and sign}


def _keys(typed: list[dict[str, str]]) -> list[Keys]:
    """Each file's keys, from their text. Their types and uses are settled over all the files."""
    numbers, left_out, texts = {}, dict[str, str](), {}
    for name in dict.fromkeys(name for keys in typed for name in keys):
        cells = [keys.get(name, _NULL) for keys in typed]
        texts[name] = ["" if cell == _NULL else cell for cell in cells]
        if all(cell == _NULL or re.fullmatch(r"-?\d+", cell) for cell in cells):
            numbers[name] = [np.nan if cell == _NULL else float(cell) for cell in cells]
        else:
            left_out[name] = TEXT
    if numbers:
        import pandas as pd

        # The usual rules tell dates and identifiers. They need some column to use, hence "=".
        left_out |= frame_features(pd.DataFrame({**numbers, "=": 0.5}).drop_duplicates()).left_out
    return [
        Keys(
            {name: column[place] for name, column in numbers.items()},
            left_out,
            {name: column[place] for name, column in texts.items()},
        )
        for place in range(len(typed))
    ]
