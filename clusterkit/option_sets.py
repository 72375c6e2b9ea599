"""The options that go together, with their defaults. The command and the library build these."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from clusterkit import options
from clusterkit.errors import OptionError
from clusterkit.options import (
    COLOR_SPACES,
    EMPTY_ACTIONS,
    GAP_DISTANCES,
    MISSING,
    NORMS,
    Selection,
    choice,
    is_auto,
    number,
    refuse_on_dask,
    selection,
    switch,
    whole,
)


def from_given[Checked](kind: type[Checked], given: Mapping[str, Any]) -> Checked:
    """A class of options, from those of its fields that have a value in `given`."""
    names = (field.name for field in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: given[name] for name in names if given.get(name) is not None})


@dataclass
class PrepareOptions:
    standardize: bool = False
    standardize_rows: bool = False
    missing: str = "skip"
    log: Selection | None = None
    color_space: str = "rgb"

    def __post_init__(self) -> None:
        self.standardize = switch(self.standardize, "standardize")
        self.standardize_rows = switch(self.standardize_rows, "standardize_rows")
        self.missing = choice(self.missing, MISSING, "--missing")
        self.color_space = choice(self.color_space, COLOR_SPACES, "--color-space")
        self.log = selection(self.log, "log")
        if self.standardize_rows:
            self.refuse_gaps("--standardize-rows")

    def refuse_gaps(self, work: str | None) -> None:
        if work and self.missing == "partial":
            raise OptionError(
                f"{work} needs whole rows, so not --missing partial; try mean or skip"
            )

    def check_distance(self, name: str) -> None:
        self.refuse_gaps(None if name in GAP_DISTANCES else f"--distance {name}")
        if name == "hamming" and (self.standardize or self.standardize_rows or self.log):
            change = "logged" if self.log else "standardized"
            raise OptionError(f"hamming distance needs 0 and 1, so the data cannot be {change}")


@dataclass(frozen=True)
class Sizes:
    """Limits on the rows in a cluster: equal, between two ends, or a number for each."""

    are_equal: bool = False
    least: int = 1
    most: int | None = None
    each: tuple[int, ...] = ()

    @classmethod
    def of(cls, value: Any) -> Sizes:
        if isinstance(value, Sizes):
            return value
        if isinstance(value, str) and value.lower() == "equal":
            return cls(are_equal=True)
        if not isinstance(value, str) or re.fullmatch(r"[\d\s,]+", value):
            listed = value.split(",") if isinstance(value, str) else value
            listed = listed if isinstance(listed, Iterable) else [listed]
            return cls(each=tuple(whole(size, "each of --sizes") for size in listed) or (0,))
        ends = re.fullmatch(r"\s*(\d*)\s*:\s*(\d*)\s*", value)
        if not ends or not any(ends.groups()):
            raise OptionError(f"--sizes must be equal, MIN:MAX or N1,N2,..., not {value!r}")
        least = max(1, int(ends[1] or 1))
        return cls(least=least, most=whole(ends[2], "--sizes' MAX", least) if ends[2] else None)


@dataclass
class KMeansOptions:
    distance: str = "sqeuclidean"
    max_iter: int | None = None
    online_phase: bool = False
    empty_action: str = "singleton"
    refine: bool = False
    silhouette: bool = False
    sizes: Any = None

    def __post_init__(self) -> None:
        self.distance = choice(self.distance, options.DISTANCES, "--distance")
        for name in ("online_phase", "refine", "silhouette"):
            setattr(self, name, switch(getattr(self, name), name))
        self.empty_action = choice(self.empty_action, EMPTY_ACTIONS, "--empty-action")
        if self.max_iter is not None:
            self.max_iter = whole(self.max_iter, "--max-iter")
        if self.sizes is not None:
            self.sizes = Sizes.of(self.sizes)
            if flag := self.by_single_rows():
                raise OptionError(f"{flag} moves single rows, which would break --sizes")

    def by_single_rows(self) -> str | None:
        """The flag, if any, that moves one row at a time."""
        return "--refine" if self.refine else "--online-phase" if self.online_phase else None

    def unmergeable(self) -> str | None:
        """What, if anything, cannot be put together from several machines' shares."""
        if self.distance == "cityblock":
            return "cityblock distance, whose centres are medians,"
        if flag := self.by_single_rows():
            return f"{flag}, which moves one row at a time,"
        return "--sizes" if self.sizes else "--silhouette" if self.silhouette else None


@dataclass
class FcmOptions:
    distance: str = "euclidean"
    # None is the default exponent, which may be lowered if the centres coincide.
    exponent: float | str | None = None
    max_iter: int | None = None
    # None is the default, under which a run also waits for its memberships to settle.
    min_improvement: float | None = None
    cluster_volume: float = 1.0
    min_membership: float = 0.0

    def __post_init__(self) -> None:
        for field in fields(self):  # in MATLAB's vector of options, NaN stands for the default
            if isinstance(value := getattr(self, field.name), float) and math.isnan(value):
                setattr(self, field.name, field.default)
        self.distance = choice(self.distance, NORMS, "--distance")
        if is_auto(self.exponent):
            self.exponent = "auto"
        elif self.exponent is not None:
            self.exponent = number(self.exponent, "--exponent")
            if self.exponent <= 1:
                raise OptionError(f"--exponent must be greater than 1, not {self.exponent:g}")
        if self.max_iter is not None:
            self.max_iter = whole(self.max_iter, "--max-iter")
        if self.min_improvement is not None:
            self.min_improvement = least = number(self.min_improvement, "--min-improvement")
            if least < 0:
                raise OptionError(f"--min-improvement must be 0 or more, not {least:g}")
        self.cluster_volume = number(self.cluster_volume, "--cluster-volume")
        if self.cluster_volume <= 0:
            raise OptionError(f"--cluster-volume must be above 0, not {self.cluster_volume:g}")
        if self.cluster_volume != 1 and self.distance != "mahalanobis":
            raise OptionError("--cluster-volume applies to --distance mahalanobis only")
        self.min_membership = number(self.min_membership, "--min-membership")
        if not 0 <= self.min_membership <= 1:
            raise OptionError(f"--min-membership must lie from 0 to 1, not {self.min_membership:g}")


def whole_work(stability: bool, counts: Sequence[int], hard: KMeansOptions | None) -> str | None:
    """What, if anything, needs the rows dense and on one machine."""
    judging = "choosing k" if len(counts) > 1 else "--stability" if stability else None
    return (hard and hard.unmergeable()) or judging


def check_judging(
    on_dask: bool, stability: bool, counts: Sequence[int] = (), hard: KMeansOptions | None = None
) -> None:
    """Refuse what a fit cannot do. `counts` and `hard` are those of k-means."""
    if on_dask:
        refuse_on_dask(whole_work(stability, counts, hard))
    if len(counts) > 1 and hard and hard.sizes and hard.sizes.each:
        raise OptionError("--sizes with a number for each cluster fixes -k; give one count")
