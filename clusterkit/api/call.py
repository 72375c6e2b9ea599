"""A call of any method, from its keywords to its result: check, read, prepare, fit.

A call that starts from a model keeps all of that but the centres.
"""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NoReturn, cast

import numpy as np

from clusterkit import options, places
from clusterkit.api.default_stream import stream_for
from clusterkit.api.results import Model, Result, Task, load_model
from clusterkit.data.dataset import Dataset, prepare, prepare_as
from clusterkit.data.distances import Distance
from clusterkit.data.input import Input, is_on_dask
from clusterkit.data.preparation import (
    FillGaps,
    KeepGaps,
    Standardize,
    StandardizeRows,
    Step,
    ToLab,
)
from clusterkit.data.random_stream import Seed
from clusterkit.data.starts import RunPlan
from clusterkit.errors import DataWarning, OptionError, warn, warnings_kept
from clusterkit.evaluate.result import Origin
from clusterkit.events import Listener, ignore
from clusterkit.io.columns import Finder
from clusterkit.io.intake import as_input, is_model_file, parse_start, with_choices
from clusterkit.method import Method
from clusterkit.methods import model as engine
from clusterkit.options import ColumnRequest, FcmOptions, PrepareOptions, ReadKeywords, Selection
from clusterkit.support.arrays import Floats
from clusterkit.support.threads import one_blas_thread
from clusterkit.vocabulary import (
    DisplayLevel,
    DistanceName,
    EmptyAction,
    Exponent,
    FcmStart,
    KMeansStart,
    Missing,
    NormName,
    as_flag,
    listing,
)

# A number is the last of fcm's options in MATLAB: 1 is "iter".
type Display = DisplayLevel | float | Listener | None
_SWITCHES: dict[str, type[Step]] = {"standardize": Standardize, "standardize_rows": StandardizeRows}


class DataKeywords(ReadKeywords, total=False):
    """Which rows and columns to take, how to prepare them, and with what means."""

    weights: Any
    columns: Selection | None
    exclude: Selection | None
    hide: Selection | None
    standardize: bool
    standardize_rows: bool
    missing: Missing
    categorical: Selection | None
    log: Selection | None
    color_space: Literal["rgb", "lab"] | None
    threads: int | None
    max_memory: int | str | None


class FitKeywords(DataKeywords, total=False):
    seed: Seed | None
    display: Display


class _MethodKeywords(FitKeywords, total=False):
    replicates: int | None
    max_iter: int | None
    stability: bool
    show: Selection | None
    names: str | Sequence[str] | None


class KMeansKeywords(_MethodKeywords, total=False):
    distance: DistanceName | None
    start: KMeansStart | Any
    online_phase: bool
    empty_action: EmptyAction
    refine: bool
    silhouette: bool
    sizes: str | Sequence[int] | None


class FcmKeywords(_MethodKeywords, total=False):
    exponent: Exponent
    distance: NormName | None
    start: FcmStart | Any
    min_improvement: float | None
    cluster_volume: float
    min_membership: float


def fit(method: Method, X: Any, count: Any, keywords: Mapping[str, Any]) -> Result:
    """`keywords` are the method's options, `names`, `show` and the `FitKeywords`."""
    own_names = {*method.options.described(), "names", "show"}
    own = {name: x for name, x in keywords.items() if name in own_names and x is not None}
    count = None if isinstance(count, list) and not count else count  # MATLAB leaves it out by []
    model = starting_model(own.get("start"), method.name, {method.count_name: count, **keywords})
    call = Call({name: keywords[name] for name in keywords if name not in own_names}, model=model)
    chosen = method.options.of((model.kept_options() if model else {}) | own)
    is_open = count is None and options.needs_count(chosen.start, method.starts)
    count_asked = method.default_count if is_open else count
    counts = method.counts_asked(count_asked, own)
    chosen.check_with(call.preparing, counts)
    works = works_of(method, counts, vars(call.preparing) | vars(chosen))
    places.refuse(places.DASK if is_on_dask(X) else places.HERE, *works)
    with warnings_kept() as warnings, one_blas_thread():
        origin = call.origin(method, X, count, own, warnings)
        source = call.input(X, show=own.get("show"))
        places.refuse(source.rows.place, *works)
        distance = method.result_kind.measure(chosen, source)
        start = call.start(chosen.start, method.starts, source)
        if isinstance(start, np.ndarray) and not model:
            origin.keywords["start"] = start.copy()  # its file may change, or be a pipe
        counts, replicates = _counts_and_runs(method, counts, chosen.replicates, start)
        names = options.cluster_names(own.get("names", model and model.names), counts)
        plan = RunPlan(start, replicates, call.stream, call.listen)
        data, is_auto = call.dataset(source, distance), options.is_auto(count_asked)
        with source.naming_lines():
            task = Task(source, data, counts, is_auto, chosen, plan, names, origin)
            result: Result = method.result_kind.fit(task)
        if chosen.stability:
            result.find_stability(data, call.listen)
        if places.DASK in result.place:
            _ = result.model  # while the workers are sure to be there
        if math.isinf(result.objective):
            problem = "the total is too large for a double"
            warn(DataWarning(f"{problem}; the clusters are right, but rescale to see it"))
    return result


def works_of(method: Method, counts: Sequence[int], given: Mapping[str, Any]) -> list[str]:
    """What a fit asks for, as `places.LIMITS` names it."""
    return [method.name, *[f"{method.counts[0]} auto"] * (len(counts) > 1), *places.asked(given)]


def _counts_and_runs(
    method: Method, counts: list[int], replicates: int | None, start: str | Floats | None
) -> tuple[list[int], int]:
    """Centres given as a start fix both."""
    flag = method.counts[0]
    if not isinstance(start, np.ndarray):
        return counts, replicates or 1
    if len(counts) > 1:
        raise OptionError(f"--start with centres fixes the number of clusters; leave out {flag}")
    pages, centres = start.shape[:2]
    if counts not in ([], [centres]):
        problem = f"--start has {centres} centre(s) but {flag} is {counts[0]}"
        raise OptionError(f"{problem}; a semicolon ends each centre")
    if replicates not in (None, pages):
        raise OptionError(f"--start has {pages} set(s) of centres but --replicates is {replicates}")
    return [options.cluster_count(centres, flag)], pages


def refuse_unnamed(arguments: tuple[Any, ...], example: str) -> None:
    if arguments:
        raise TypeError(f"MATLAB's options are keywords here, as in {example}")


class Call:
    """One call's shared keywords, checked before any data is read.

    A `model` to start from stands in for those that choose and prepare the columns.
    """

    def __init__(
        self, given: Mapping[str, Any], allowed: type = FitKeywords, model: Model | None = None
    ) -> None:
        for name in given.keys() - allowed.__annotations__.keys():
            raise TypeError(f"got an unexpected keyword argument {name!r}{_likely(name)}")
        self._given, self.model = given, model
        self.preparing = PrepareOptions.of(given)
        if model and not given.get("missing"):
            self.preparing.missing = _missing_rules(model)[0]
        self.stream, self.listen = stream_for(given.get("seed")), _listener(given.get("display"))

    def origin(
        self, method: Method, X: Any, count: Any, own: Mapping[str, Any], warnings: list[str]
    ) -> Origin:
        """The call as it was made, before the stream is drawn from."""
        usual = method.options
        given = {name: own[name] for name in own if own[name] is not getattr(usual, name, None)}
        given |= {name: x for name, x in self._given.items() if name not in ("seed", "display")}
        files = {"X": X, "start": own.get("start")}
        paths = {
            name: os.fspath(x) for name, x in files.items() if isinstance(x, str | os.PathLike)
        }
        if self.model:
            # Its file may change, and whatever was said of the columns only repeats it.
            repeats = "columns", "exclude", "categorical", "log"
            given = {name: given[name] for name in given if name not in repeats}
            given["start"] = self.model
        place = self.stream.seed, self.stream.bookmark()
        return Origin(partial(fit, method), count, given, *place, paths, warnings)

    def input(self, X: Any, truth: Any = None, show: Selection | None = None) -> Input:
        names = "weights", "columns", "exclude", "threads", "max_memory", "categorical"
        given: dict[str, Any] = {name: self._given.get(name) for name in names}
        given["categorical"] = options.selection(given["categorical"], "categorical")
        given |= columns_of(self.model) if self.model else {}
        hide = options.selection(self._given.get("hide"), "hide")
        source = as_input(X, **given, truth=truth, reading=self._given, hide=hide)
        source = with_choices(source, show, hide)
        with source.naming_lines():
            return self._settled(source)

    def _settled(self, source: Input) -> Input:
        if self.model:
            return _as_in_model(self.model, source, self._given)
        if source.schema.levels:
            from clusterkit.io.categories import alike_but_for_case

            for message in alike_but_for_case(source.schema.levels):
                warn(DataWarning(message))
        if self.preparing.log:
            from clusterkit.io.intake import logged_columns

            self.preparing.log = logged_columns(self.preparing.log, source, self.listen)
        return source

    def start(self, start: Any, rules: tuple[str, ...], source: Input) -> str | Floats | None:
        if self.model:
            return self.model.centres[None]
        return None if start is None else parse_start(start, rules, source.schema.names)

    def dataset(self, source: Input, distance: Distance) -> Dataset:
        with source.naming_lines():
            if self.model:
                data = prepare_as(source, self.model.preparation, self.preparing)
            else:
                data = prepare(source, distance, self.preparing)
        data.repeats = source.repeats if data.rows.n == source.rows.n else None
        data.schema = source.schema
        return data


def _likely(name: str) -> str:
    """A hint, for a slip or for MATLAB's spelling."""
    from difflib import get_close_matches

    known = KMeansKeywords.__annotations__ | FcmKeywords.__annotations__
    matches = get_close_matches(name.lower(), known, 1)
    return "".join(f"; did you mean {match!r}?" for match in matches if match != name)


def _listener(display: Any) -> Listener:
    if callable(display):
        return cast(Listener, display)
    if isinstance(display, int | float):
        display = "iter" if display > 0 else "off"
    if display is None or options.choice(display, options.DISPLAYS, "--display") == "off":
        return ignore
    from clusterkit.report.display import listener_for

    return listener_for(display.lower(), print)


def starting_model(start: Any, method: str, given: Mapping[str, Any]) -> Model | None:
    """The model that `start` is, has or names, unless one of the options `given` contradicts it."""
    if is_model_file(start):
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


def _missing_rules(model: Model) -> tuple[str, ...]:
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
    rules = _missing_rules(model)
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


def _as_in_model(model: Model, source: Input, given: Mapping[str, Any]) -> Input:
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


def warn_of_swaps(old: engine.Model, centres: Floats) -> None:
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
