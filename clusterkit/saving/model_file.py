"""Models as versioned JSON. docs/models.md describes the format."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from clusterkit import options
from clusterkit.data.schema import Schema, table_columns
from clusterkit.errors import DataError
from clusterkit.method import METHODS
from clusterkit.methods.model import Model
from clusterkit.support import limits
from clusterkit.support.saved import Saved

FORMAT = "clusterkit-model"
VERSIONS = 1, 2, 3
# The version that brought each key, which an earlier reader would pass over and so assign wrongly.
KEY_VERSIONS = {"levels": 2, "log": 2, "partial": 2, "lab_white": 2, "smooth": 2, "log_scale": 3}


def plain(value: Any) -> Any:
    """Lists and numbers for JSON, with null for NaN and infinity."""
    if not isinstance(value, np.ndarray | float):
        return value
    is_finite = np.isfinite(value)
    return np.asarray(value if is_finite.all() else np.where(is_finite, value, None)).tolist()  # type: ignore[call-overload]


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    from clusterkit.io.destination import Destination

    preparation = model.preparation
    fields = {
        "format": FORMAT,
        "version": 1,
        "method": model.method,
        "distance": model.distance,
        "exponent": None,
        "min_membership": 0.0,
        "columns": model.columns,
        "units": model.schema.units,
        "centres": model.centres,
        "covariances": None,
        "low": model.low,
        "high": model.high,
        **preparation.fields(),
        # What rounding took off `centres`, so that a loaded model gives the same digits.
        "centre_remainders": model.working_centres - preparation.centres_in(model.centres),
        "transforms": None,
        "log_offsets": None,
    } | model.fields()
    if names := options.cluster_names(model.names, [model.k]):
        fields["names"] = names
    if model.smooth > 1:
        fields["smooth"] = model.smooth
    if model.baseline:
        fields |= {key: value for key, value in vars(model.baseline).items() if value is not None}
    if model.schema.levels:
        fields["levels"] = model.schema.levels
    fields["version"] = max(KEY_VERSIONS.get(key, 1) for key in fields)
    lines = (
        f'  "{key}": {json.dumps(plain(value), ensure_ascii=False)}'
        for key, value in fields.items()
    )
    with Destination(path).open() as sink:
        sink.write(("{\n" + ",\n".join(lines) + "\n}\n").encode(errors="backslashreplace"))


def read_model(path: str | os.PathLike[str]) -> Model:
    name = os.fspath(path)
    try:
        fields = json.loads(Path(name).read_bytes())
    except OSError as error:
        raise DataError(f"{name}: {error.strerror}") from None
    except ValueError, RecursionError:
        fields = None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise DataError(f"{name} is not a clusterkit model; write one with --save-model")
    if fields.get("version") not in VERSIONS:
        raise DataError(
            f"{name} has model format version {fields.get('version')!r}, and this clusterkit reads "
            f"versions up to {VERSIONS[-1]}; upgrade clusterkit"
        )
    try:
        with np.errstate(over="raise", divide="raise"):
            return _from_fields(Saved(fields))
    except KeyError as error:
        raise DataError(f"{name} is damaged: it has no {error}") from None
    except ArithmeticError:
        raise DataError(f"{name} is damaged: it has a number too large to work with") from None
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} is damaged: {error}") from None


def _from_fields(saved: Saved) -> Model:
    method = METHODS[options.choice(saved["method"], tuple(METHODS), '"method"')]
    kind: type[Model] = method.result_kind.model_kind
    names = [str(name) for name in saved.listed("columns")]
    units = None if saved["units"] is None else [str(unit) for unit in saved.listed("units")]
    if units and len(units) != len(names):
        raise ValueError('"units" should have one entry for each column')
    return kind.load(saved, Schema(names, units, _levels(saved, names)))


def _levels(saved: Saved, names: list[str]) -> dict[str, list[str]]:
    given = Saved(saved.get("levels") or {})
    levels = {column: [str(level) for level in given.listed(column)] for column in given}
    if levels:
        from clusterkit.io.categories import are_distinct, expanded_names

        sources = table_columns(names, levels)
        is_sound = all(are_distinct(own) and len(own) <= limits.LEVELS for own in levels.values())
        if (
            not (is_sound and levels.keys() <= set(sources))
            or expanded_names(sources, levels) != names
        ):
            raise ValueError('"levels" do not match "columns"')
    return levels
