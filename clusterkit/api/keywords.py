"""The keywords that the public calls share."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, cast

from clusterkit import options
from clusterkit.api.default_stream import stream_for
from clusterkit.api.refitting import as_in_model, columns_of, missing_rules
from clusterkit.data.dataset import Dataset, prepare, prepare_as
from clusterkit.data.distances import Distance
from clusterkit.data.input import Input
from clusterkit.data.random_stream import Seed
from clusterkit.errors import DataWarning, OptionError, warn
from clusterkit.events import Listener, ignore
from clusterkit.io.intake import as_input, parse_start, with_choices
from clusterkit.io.requests import ReadKeywords
from clusterkit.methods.base_model import Model
from clusterkit.methods.origin import Origin
from clusterkit.option_sets import PrepareOptions, from_given
from clusterkit.option_values import (
    DisplayLevel,
    DistanceName,
    EmptyAction,
    Exponent,
    FcmStart,
    KMeansStart,
    Missing,
    NormName,
)
from clusterkit.options import Selection
from clusterkit.support.arrays import Floats

# A number is the last of fcm's options in MATLAB: 1 is "iter".
type Display = DisplayLevel | float | Listener | None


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
        self.preparing = from_given(PrepareOptions, given)
        if model and not given.get("missing"):
            self.preparing.missing = missing_rules(model)[0]
        self.stream, self.listen = stream_for(given.get("seed")), _listener(given.get("display"))

    def origin(self, fit: Callable[..., Any], count: Any, arguments: Mapping[str, Any]) -> Origin:
        """The call as it was made, before the stream is drawn from."""
        usual = fit.__kwdefaults__ or {}
        given = {name: arguments[name] for name in usual if arguments[name] is not usual[name]}
        given |= self._given
        if self.model:
            # Its file may change, and whatever was said of the columns only repeats it.
            repeats = "columns", "exclude", "categorical", "log"
            given = {name: given[name] for name in given if name not in repeats}
            given["start"] = self.model
        given.pop("seed", None)
        given.pop("display", None)
        files = {name: arguments[name] for name in ("X", "start")}
        paths = {
            name: os.fspath(x) for name, x in files.items() if isinstance(x, str | os.PathLike)
        }
        return Origin(fit, count, given, self.stream.seed, self.stream.bookmark(), paths)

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
            return as_in_model(self.model, source, self._given)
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


def check_norm(norm: str, source: Input) -> None:
    if norm == "fmle" and source.schema.levels:
        raise OptionError(
            "--distance fmle would split the rows by their levels, whatever the numbers say; "
            "drop --categorical, or use euclidean"
        )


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
