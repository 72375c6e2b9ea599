"""Dask arrays and DataFrames, or any set of tables, as rows on the workers.

An array needs no reader of tables, so those are imported where they are used.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import dask.array
import numpy as np
from dask.delayed import delayed

from clusterkit.data.dask_rows import DaskRows, ShardRows, Shards, check_cluster, in_order
from clusterkit.data.input import as_matrix, dask_client, local_rows
from clusterkit.data.rows import Rows
from clusterkit.data.schema import table_columns
from clusterkit.errors import DataError, OptionError
from clusterkit.io.columns import EMPTY, IDENTIFIER, ROW_NUMBERS, TEXT
from clusterkit.options import is_auto
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.memory import Spool, Workspace

if TYPE_CHECKING:
    from clusterkit.io.table import Features
    from clusterkit.options import ColumnRequest

type Loader = Callable[[Any, ColumnRequest], Features | None]


def from_collection(
    X: Any, weights: Any, request: ColumnRequest | None, threads: int | None, workspace: Workspace
) -> tuple[Rows, Features | None]:
    """Without a `distributed.Client`, the partitions are read one by one into this process."""
    client, summary = dask_client(), None
    if client:
        check_cluster(client)
    if request is None:
        blocks = _array_blocks(X if isinstance(X, dask.array.Array) else X.to_dask_array(), weights)
    elif weights is not None and not request.weights:
        raise OptionError("the weights of a Dask DataFrame must be one of its columns, by name")
    else:
        blocks, summary, _ = table_blocks(client, list(X.to_delayed()), _load_frame, request)
    if client:
        return on_workers(client, blocks)[0], summary
    values, weighting = None, Spool(workspace, np.float64)
    for part, part_weights in (block.compute() for block in blocks):
        values = values or Spool(workspace, np.float64, part.shape[1:])
        values.append(part)
        if part_weights is not None:
            weighting.append(part_weights)
    matrix = values.finish() if values else np.empty((0, 0))
    weights = None if weights is None else weighting.finish()
    return local_rows(matrix, weights, threads, workspace), summary


def on_workers(client: Any, blocks: list[Any]) -> tuple[DaskRows, list[int]]:
    """The blocks as rows, and the places of those that are not empty."""
    futures = client.compute(blocks)
    shapes = in_order(client, client.map(_shape, futures))
    used = [place for place, (n, _, _) in enumerate(shapes) if n]
    if not used:
        raise DataError("there are no rows of data")
    _, p, weighted = shapes[used[0]]
    limits.enforce(p, limits.COLUMNS, "columns")
    shards = Shards(
        client, [futures[place] for place in used], [shapes[place][0] for place in used]
    )
    return DaskRows(shards, p, weighted), used


def _shape(block: ShardRows) -> tuple[int, int, bool]:
    return len(block[0]), block[0].shape[1], block[1] is not None


def _array_blocks(X: Any, weights: Any) -> list[Any]:
    if X.ndim not in (1, 2):
        raise DataError(f"X must have one or two dimensions, not {X.ndim}")
    parts = (X if X.ndim == 1 or X.numblocks[1] == 1 else X.rechunk({1: -1})).to_delayed().ravel()
    if weights is None:
        return [delayed(_array_block)(part, None) for part in parts]
    weights = dask.array.asarray(weights)
    if weights.shape != X.shape[:1]:
        raise OptionError(f"there are {weights.size} weights for {X.shape[0]} rows")
    return list(
        map(delayed(_array_block), parts, weights.rechunk(X.chunks[:1]).to_delayed(), strict=True)
    )


def _array_block(X: Any, weights: Any) -> ShardRows:
    space = Workspace()
    weights = None if weights is None else as_matrix(weights, space, "weights")[:, 0]
    return as_matrix(X, space), weights


def _load_frame(frame: Any, request: ColumnRequest) -> Features | None:
    from clusterkit.io.opening import frame_features

    # The columns that are left out stay where they are.
    return replace(frame_features(frame, request), reopen=None) if len(frame) else None


def table_blocks(
    client: Any, tables: Sequence[Any], load: Loader, request: ColumnRequest
) -> tuple[list[Any], Features, list[Ints]]:
    """Each table's rows, the columns chosen, and the placeholders of each table that has rows.

    A column that any table uses, all must have, unless it labels the rows. A category has the
    levels of all the tables.
    """
    from clusterkit.io.categories import expanded_names

    def loaded(request: ColumnRequest) -> tuple[list[Any], list[Features]]:
        parts = [delayed(load)(table, request) for table in tables]
        parts = client.persist(parts) if client else parts
        outlines = [delayed(_outline)(part) for part in parts]
        found = (
            in_order(client, client.compute(outlines))
            if client
            else [o.compute() for o in outlines]
        )
        return parts, [outline for outline in found if outline]

    parts, outlines = loaded(replace(request, is_share=True))
    if not outlines:
        raise DataError("there are no rows of data")
    widest = max(outlines, key=lambda outline: len(_sources(outline)))
    categories, texts = _agreed_categories(outlines, request)
    found = dict.fromkeys(name for outline in (widest, *outlines) for name in _sources(outline))
    labels = _labels(outlines)
    if labels.keys() >= found.keys():
        labels = {}
    sources = [name for name in found if name not in texts and name not in labels]
    if not sources:
        raise DataError("no column holds numbers or few enough levels; name some in --categorical")
    left_out = [(name, why) for name, why in widest.left_out if name not in found]
    left_out += [(name, TEXT) for name in texts]
    left_out += [(name, why) for name, why in labels.items() if name in found]
    warnings = list(dict.fromkeys(message for outline in outlines for message in outline.warnings))
    suspects = max(outlines, key=lambda outline: len(outline.values)).suspects
    warnings += [message for name, message in suspects.items() if name in sources]
    if any((_sources(each), set(each.levels)) != (sources, set(categories)) for each in outlines):
        same = replace(request, columns=None, exclude=None, categorical=categories)
        parts, outlines = loaded(replace(same, exact=tuple(sources)))
    levels = request.levels or _merged_levels(outlines, categories)
    names = expanded_names(sources, levels)
    units = dict(zip(widest.names, widest.units, strict=True))
    summary = replace(widest, names=names, levels=levels, left_out=left_out, warnings=warnings)
    summary.unasked = list(dict.fromkeys([*widest.unasked, *labels]))
    summary.units = [units.get(name, "") for name in names]
    layout = delayed(summary, traverse=False)
    blocks = [delayed(_table_block)(part, layout) for part in parts]
    return blocks, summary, [outline.placeholders for outline in outlines]


def _labels(outlines: list[Features]) -> dict[str, str]:
    """Only the first table shows where a count starts. On identifiers, most rows decide."""
    votes = Counter[str]()
    for outline in outlines:
        votes.update({name: len(outline.values) for name, w in outline.left_out if w == IDENTIFIER})
    half = sum(len(outline.values) for outline in outlines) / 2
    counts = {name: why for name, why in outlines[0].left_out if why == ROW_NUMBERS}
    return counts | {name: IDENTIFIER for name, rows in votes.items() if rows > half}


def _sources(features: Features) -> list[str]:
    return table_columns(features.names, features.levels)


def _outline(features: Features | None) -> Features | None:
    return features and replace(features, values=np.empty((len(features.values), 0)), weights=None)


def _table_block(features: Features | None, layout: Features) -> ShardRows:
    if not features:
        return np.empty((0, len(layout.names))), None
    return _widened(features, layout), features.weights


def _agreed_categories(
    tables: Sequence[Features], request: ColumnRequest
) -> tuple[list[str], list[str]]:
    """The columns that are categories, and those that a table took for one but are mere text."""
    from clusterkit.io.categories import why_no_category

    names = list(dict.fromkeys(name for table in tables for name in table.levels))
    if not is_auto(request.categorical):
        return names, []
    rows = sum(len(table.values) for table in tables)
    numeric = {name for table in tables for name in table.names}
    refused = {name for table in tables for name, why in table.left_out if why != EMPTY}
    unions = {name: _union(tables, name) for name in names if name not in numeric}
    texts = [
        name
        for name, own in unions.items()
        if name in refused or (len(own) > 2 and why_no_category(name, own, len(own), rows))
    ]
    return [name for name in unions if name not in texts], texts


def _merged_levels(tables: Sequence[Features], names: list[str]) -> dict[str, list[str]]:
    from clusterkit.io.categories import enforce_levels

    levels = {name: _union(tables, name) for name in names}
    for name in names:
        enforce_levels(name, len(levels[name]))
    return levels


def _union(tables: Sequence[Features], name: str) -> list[str]:
    from clusterkit.io import categories

    return categories.in_order({level for table in tables for level in table.levels.get(name, ())})


def _widened(table: Features, layout: Features) -> Floats:
    """One table's values, with zeros for the levels that only others have."""
    if table.names == layout.names or not layout.levels:
        return table.values
    places = {key: place for place, key in enumerate(_keys(layout))}
    values = np.zeros((len(table.values), len(places)))
    values[:, [places[key] for key in _keys(table)]] = table.values
    return values


def _keys(table: Features) -> list[tuple[int, str]]:
    """What tells each column from the others, however its name and level are spelled."""
    from clusterkit.io.categories import identity

    return [
        (place, identity(level))
        for place, source in enumerate(table_columns(table.names, table.levels))
        for level in table.levels.get(source, [""])
    ]
