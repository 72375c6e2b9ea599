"""`--start MODEL`: a fit that carries on from a model, and keeps all of it but the centres."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from clusterkit import options
from clusterkit.data.input import Input
from clusterkit.data.preparation_steps import (
    FillGaps,
    KeepGaps,
    Standardize,
    StandardizeRows,
    Step,
    ToLab,
)
from clusterkit.errors import DataWarning, OptionError, warn
from clusterkit.io.columns import Finder
from clusterkit.io.intake import is_model_file
from clusterkit.io.requests import ColumnRequest
from clusterkit.methods.base_model import Model
from clusterkit.methods.base_result import Result
from clusterkit.option_sets import FcmOptions
from clusterkit.support.arrays import Floats
from clusterkit.support.words import as_flag, listing

_SWITCHES: dict[str, type[Step]] = {"standardize": Standardize, "standardize_rows": StandardizeRows}


def starting_model(start: Any, method: str, given: Mapping[str, Any]) -> Model | None:
    """The model that `start` is, has or names, unless one of the options `given` contradicts it."""
    if is_model_file(start):
        from clusterkit.saving.model_file import load_model

        start = load_model(start)
    start = start.model if isinstance(start, Result) else start
    if not isinstance(start, Model):
        return None
    if start.method != method:
        raise OptionError(f"--start is a model from {start.method}, so refit it with that")
    for cluster in np.flatnonzero(np.isnan(start.working_centres).any(axis=1)):
        raise OptionError(
            f"--start: the model's cluster {cluster + 1} was dropped, and has no centre"
        )
    _check(start, {name: value for name, value in given.items() if value is not None})
    return start


def missing_rules(model: Model) -> tuple[str, ...]:
    """The values of `--missing` that agree with it. A model does not say how its fill was found."""
    if model.preparation.step(FillGaps):
        return "mean", "median"
    return ("partial",) if model.preparation.step(KeepGaps) else ("skip", "error")


def _check(model: Model, given: Mapping[str, Any]) -> None:
    for name in given.keys() & {"k", "c"}:
        if options.counts_to_try(given[name], f"-{name}") != [model.k]:
            _refuse(f"-{name} {given[name]}", f"has {model.k} clusters")
    if str(given.get("distance", model.distance)).lower() != model.distance:
        _refuse(f"--distance {given['distance']}", f"measures by {model.distance}")
    exponent = model.fields().get("exponent")
    if "exponent" in given and FcmOptions(exponent=given["exponent"]).exponent != exponent:
        _refuse(f"--exponent {given['exponent']}", f"has exponent {exponent:g}")
    for name in given.keys() & _SWITCHES.keys():
        has_step = model.preparation.step(_SWITCHES[name]) is not None
        if options.switch(given[name], name) != has_step:
            flag = f"{name}=False" if has_step else as_flag(name)
            _refuse(flag, f"was fitted {'with that step' if has_step else 'without it'}")
    space = "lab" if model.preparation.step(ToLab) else "rgb"
    if str(given.get("color_space", space)).lower() != space:
        _refuse(f"--color-space {given['color_space']}", f"measures in {space}")
    if options.smoothing(given.get("smooth", model.smooth)) != model.smooth:
        _refuse(f"--smooth {given['smooth']}", f"smooths by {model.smooth}")
    rules = missing_rules(model)
    if options.choice(given.get("missing", rules[0]), options.MISSING, "--missing") not in rules:
        _refuse(f"--missing {given['missing']}", f"was fitted with {' or '.join(rules)}")
    if options.switch(given.get("refine", False), "refine"):
        raise OptionError("--refine moves centres far, so the model's numbers would not hold")


def _refuse(flag: str, fact: str) -> NoReturn:
    raise OptionError(f"{flag} contradicts the model in --start, which {fact}; leave it out")


def columns_of(model: Model) -> dict[str, Any]:
    """The fields of a `ColumnRequest` that read a table as the model does."""
    levels = model.schema.levels
    return {"exact": tuple(model.columns), "levels": levels, "columns": None, "categorical": None}


def as_in_model(model: Model, source: Input, given: Mapping[str, Any]) -> Input:
    """Rows that were read by the model's columns. `auto` is taken to have picked as it did."""
    model.check_width(source.rows)
    model.refuse_empty_columns(source.rows)
    owners = dict(zip(model.columns, model.schema.owners(source.header), strict=True))
    used = list(dict.fromkeys(owners.values()))
    read = list(dict.fromkeys(source.schema.owners(source.header)))
    logged = list(dict.fromkeys(owners[name] for name in model.logged))
    finder = Finder(source.name, source.header or used)
    # Columns that were taken by position have other names in the table.
    own = dict(zip(used, read if None in map(finder.named, used) else used, strict=True))
    lists = {"columns": used, "log": logged, "categorical": list(model.schema.levels)}
    refused = ColumnRequest(exclude=given.get("exclude"), hide=given.get("hide")).refused
    barred = set(refused(finder.select) if source.header else ())
    for flag, names in lists.items():
        if given.get(flag) is None or (flag != "columns" and options.is_auto(given[flag])):
            continue
        if {*finder.select(given[flag], f"--{flag}")} - barred != {
            *finder.exactly([own[name] for name in names])
        }:
            _refuse(f"--{flag}", f"has {listing(names)} there" if names else "has none")
    # The fit itself tells of the rows that it leaves out.
    drift = replace(model.examine(source.rows), gaps=0, flat=0)
    model.warn_of(drift, *model.schema.differences(source.schema))
    return replace(source, schema=model.schema)


def warn_of_swaps(old: Model, centres: Floats) -> None:
    """A number, and its name, mean something else once the centre lies nearer another's place."""
    distance = old.preparation.distance
    apart = distance.between(distance.anchors(centres), distance.anchors(old.working_centres))
    for cluster in np.flatnonzero(apart.diagonal() > apart.min(axis=0)):
        other = old.titles[apart[:, cluster].argmin()]
        message = (
            f"cluster {old.titles[cluster]} has moved so far that it is now more like "
            f"the model's cluster {other}"
        )
        warn(DataWarning(message))
