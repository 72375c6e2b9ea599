"""Every option once: its name, default, check and help. The flags are made from these classes,
and the library's keywords are held to them."""

import csv
import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Number
from typing import Any, ClassVar, NamedTuple, Self, TypedDict, get_args

from clusterkit import vocabulary
from clusterkit.errors import OptionError
from clusterkit.support import limits
from clusterkit.vocabulary import as_flag

DISTANCES: tuple[str, ...] = get_args(vocabulary.DistanceName)
KMEANS_STARTS: tuple[str, ...] = get_args(vocabulary.KMeansStart)
EMPTY_ACTIONS: tuple[str, ...] = get_args(vocabulary.EmptyAction)
NORMS: tuple[str, ...] = get_args(vocabulary.NormName)
FCM_STARTS: tuple[str, ...] = get_args(vocabulary.FcmStart)
MISSING: tuple[str, ...] = get_args(vocabulary.Missing)
GAP_DISTANCES = ("sqeuclidean", "euclidean")
DISPLAYS: tuple[str, ...] = get_args(vocabulary.DisplayLevel)
CRITERIA: dict[str, tuple[str, ...]] = {
    "kmeans": get_args(vocabulary.KMeansCriterion),
    "fcm": get_args(vocabulary.FcmCriterion),
}
# Each with the suffixes that choose it. The first is how a pipe takes it.
OUTPUT_FORMATS = {
    "csv": (".csv",),
    "tsv": (".tsv",),
    "jsonl": (".jsonl", ".ndjson"),
    "arrow": (".arrows", ".arrow", ".feather", ".ipc"),
    "parquet": (".parquet",),
}
COLOR_SPACES = ("rgb", "lab")
DEFAULT_EXPONENT = 2.0
JUDGING_REPLICATES = 5  # as in MATLAB's evalclusters, and in the paper's comparison
REFIT_STARTS = 3  # with fewer, poor minima would pass for instability
_AUTO_COUNTS = {"-k": range(2, 11), "-c": range(2, 12)}
# Stands in for "no limit": far above any run seen, but a run that cycles still ends.
SAFETY_ITERATIONS = 100_000
# As a delimiter, a space stands for any run of spaces and tabs.
SPACES = " "
# Why a column is no feature, if the caller said so.
UNNAMED, UNKNOWN, EXCLUDED, HIDDEN = "not in --columns", "not in the model", "excluded", "hidden"
WEIGHTS, TRUTH = "the weights", "the true classes"
BY_REQUEST = UNNAMED, UNKNOWN, EXCLUDED, HIDDEN, WEIGHTS, TRUTH
_SPELLED_OUT = {
    "tab": "\t",
    "\\t": "\t",
    "space": SPACES,
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "point": ".",
}

# Names, positions from 1 and ranges: "a,b", "2-5" or ["a", 3].
type Selection = str | Sequence[str | int]


class Option(NamedTuple):
    help: str
    value: str | None = None  # what the help calls its value; a switch has none
    # From the value and the flag to the value as it is kept.
    check: Callable[[Any, str], Any] | None = None
    words: tuple[str, ...] = ()  # if it takes one of these, in any case
    offers: tuple[str, ...] = ()  # what a shell suggests, if others will do too


def option(default: Any, *about: Any, is_compared: bool = True, **more: Any) -> Any:
    """A field of a class of `Options`. The other arguments are those of `Option`."""
    return field(default=default, compare=is_compared, metadata={"option": Option(*about, **more)})


def one_of(default: str, words: tuple[str, ...], help: str, **more: Any) -> Any:
    return option(default, help, "NAME", words=words, **more)


class Options:
    """Each subclass is a dataclass, which checks its fields as it is made."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @classmethod
    def described(cls) -> dict[str, Option]:
        return {f.name: f.metadata["option"] for f in fields(cls) if "option" in f.metadata}

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From those of its fields that have a value in `given`."""
        return cls(**{f.name: given[f.name] for f in fields(cls) if given.get(f.name) is not None})

    def __post_init__(self) -> None:
        for name, about in self.described().items():
            if (value := getattr(self, name)) is not getattr(type(self), name):
                if about.check:
                    value = about.check(value, as_flag(name))
                elif about.words:
                    value = choice(value, about.words, as_flag(name))
                elif not about.value:
                    value = switch(value, name)
                object.__setattr__(self, name, value)


def choice(value: Any, allowed: tuple[str, ...], flag: str) -> str:
    """The allowed word that `value` spells. Case and joiners are free, as in CalinskiHarabasz."""
    if isinstance(value, str) and value in allowed:
        return value
    spellings = {re.sub("[-_]", "", word.lower()): word for word in allowed}
    if word := spellings.get(re.sub("[-_]", "", str(value).lower())):
        return word
    raise OptionError(f"{flag} must be one of {', '.join(allowed)}, not {value!r}")


def whole(value: Any, flag: str, least: int = 1) -> int:
    """`value` as an integer. 4.0 passes, since every number is a double in MATLAB."""
    try:
        is_spelled = isinstance(value, str) or (isinstance(value, float) and value.is_integer())
        result = int(value) if is_spelled else operator.index(value)
    except TypeError, ValueError:
        result = None
    if result is None or result < least or isinstance(value, bool):
        raise OptionError(f"{flag} must be a whole number of at least {least}, not {value!r}")
    return result


def cluster_names(value: Any, counts: Sequence[int] | None = None) -> list[str] | None:
    """From a list, or text with commas. `counts` are the numbers of clusters that may result."""
    if value is None:
        return None
    if isinstance(value, str):
        value = next(csv.reader([" ".join(value.splitlines())], skipinitialspace=True), [])
    if not isinstance(value, Iterable) or isinstance(value, Mapping | set):
        raise OptionError(f"--names takes a list of names, in the clusters' order, not {value!r}")
    names = [str(name).strip() for name in value]
    if not names or not all(names) or len(set(names)) < len(names):
        raise OptionError("--names needs a different name for each cluster, and none empty")
    if counts and len(counts) > 1:
        raise OptionError("--names needs a fixed number of clusters; choose that first")
    if counts and counts[0] != len(names):
        raise OptionError(f"--names has {len(names)} name(s) for {counts[0]} cluster(s)")
    return names


def number(value: Any, flag: str) -> float:
    try:
        result = float(value)
    except TypeError, ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise OptionError(f"{flag} must be a finite number, not {value!r}")
    return result


def switch(value: Any, name: str) -> bool:
    """True or False, or MATLAB's "on" or "off"."""
    states = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}
    if str(value).lower() not in states:
        raise OptionError(f"{name} must be True or False, not {value!r}")
    return states[str(value).lower()]


def cluster_count(value: Any, flag: str) -> int:
    count = whole(value, flag)
    limits.enforce(count, limits.CLUSTERS, "clusters")
    return count


def cluster_counts(value: Any, flag: str) -> list[int]:
    """Ascending counts from a number, a sequence, or text such as `2:8`, `2:2:8` or `2,3,5`."""
    if isinstance(value, str):
        counts = [count for part in value.split(",") for count in _colon_range(part, flag)]
    else:
        listed = getattr(value, "flat", value if isinstance(value, Iterable) else [value])
        counts = [cluster_count(count, flag) for count in listed]
    if not counts:
        raise OptionError(f"{flag} is an empty range; give one such as 2:8")
    return sorted(set(counts))


def counts_to_try(value: Any, flag: str) -> list[int]:
    """Those that `-k` or `-c` asks a fit to choose among; none if it is not given."""
    if value is None:
        return []
    return cluster_counts(_AUTO_COUNTS[flag] if is_auto(value) else value, flag)


def selection(value: Any, name: str) -> Selection | None:
    """Names and positions as text or a list, whatever held them. A lone position will do."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        raise OptionError(f"{name} takes columns, not {value}")
    return list(value) if isinstance(value, Iterable) else [value]


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value.lower() == "auto"


def needs_count(start: Any, rules: tuple[str, ...]) -> bool:
    return start is None or (isinstance(start, str) and start.lower() in rules)


def output_count(nargout: Any, most: int = 4) -> int | None:
    if nargout is not None and whole(nargout, "nargout") > most:
        raise OptionError(f"nargout must be {most} or less, not {nargout}")
    return None if nargout is None else int(nargout)


def _colon_range(text: str, flag: str) -> range:
    parts = text.split(":")
    if len(parts) > 3 or not all(part.strip().isdecimal() for part in parts):
        raise OptionError(f"{flag} must be a number or a range such as 2:8, not {text!r}")
    ends = [cluster_count(int(part), flag) for part in parts]
    if ends[-1] < ends[0]:
        raise OptionError(f"{flag} {text} runs backwards; write {ends[-1]}:{ends[0]}")
    return range(ends[0], ends[-1] + 1, ends[1] if len(ends) == 3 else 1)


def criteria(method: str, criterion: str | None) -> tuple[str, tuple[str, ...]]:
    """The method, and the names of the criteria to compute."""
    method = choice(method, tuple(CRITERIA), "--method")
    names = CRITERIA[method]
    name = choice(criterion or names[0], (*names, "all"), f"--criterion for --method {method}")
    return method, names if name == "all" else (name,)


def byte_size(value: int | str | None) -> int | None:
    """Bytes from a number or text such as `512MB` (powers of 1,000) or `2GiB` (of 1,024)."""
    if value is None:
        return None
    if not isinstance(value, str):
        return whole(value, "--max-memory")
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", value.lower())
    if not match:
        raise OptionError(f"--max-memory must be a size such as 512MB or 4GB, not {value!r}")
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def smoothing(value: Any) -> int:
    size = whole(1 if value is None else value, "--smooth")
    if size % 2 == 0 or size > limits.SMOOTHING:
        raise OptionError(f"--smooth must be odd and at most {limits.SMOOTHING}, not {size}")
    return size


def thread_count(value: int | str | None) -> int:
    if value is not None:
        return whole(value, "--threads")
    return os.process_cpu_count() or 1


def _bounded(is_fit: Callable[[float], bool], rule: str) -> Callable[[Any, str], float]:
    def check(value: Any, flag: str) -> float:
        if not is_fit(result := number(value, flag)):
            raise OptionError(f"{flag} must {rule}, not {result:g}")
        return result

    return check


def _exponent(value: Any, flag: str) -> float | str:
    above_one = _bounded(lambda m: m > 1, "be greater than 1")
    return "auto" if is_auto(value) else above_one(value, flag)


def _columns(value: Any, flag: str) -> Selection | None:
    return selection(value, flag.lstrip("-"))


def _distance(value: Any, flag: str) -> str:
    return choice(value, DISTANCES, flag)  # which `register` may have added to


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


class MethodOptions(Options):
    """Of one method. It declares as fields those of these three that it takes."""

    distance: str = "sqeuclidean"
    start: Any = None
    replicates: int | None = None
    stability: bool = False

    def check_with(self, preparing: PrepareOptions, counts: Sequence[int] = ()) -> None:
        preparing.check_distance(self.distance)


def _replicates() -> Any:
    return option(None, "Fit from N starts and keep the best.", "N", whole, is_compared=False)


def _max_iter() -> Any:
    return option(None, "Stop after N iterations (default: when converged).", "N", whole)


def _stability() -> Any:
    help = "Refit on 50 resamples, and say how well each cluster holds."
    return option(False, help, is_compared=False)


@dataclass(kw_only=True)
class KMeansOptions(MethodOptions):
    """MATLAB's name-value pairs for `kmeans`, and ours."""

    distance: str = one_of("sqeuclidean", DISTANCES, "The distance", check=_distance)
    start: Any = option(
        None,
        "plus (MATLAB's), sample, uniform, cluster, a file of centres, '2,1;2,3', "
        "or a saved model to refit. Default: plus, mended if that ends badly.",
        "START",
        offers=KMEANS_STARTS,
        is_compared=False,
    )
    replicates: int | None = _replicates()
    max_iter: int | None = _max_iter()
    online_phase: bool = option(False, "Then move single rows while that lowers the total.")
    empty_action: str = one_of("singleton", EMPTY_ACTIONS, "If a cluster empties")
    refine: bool = option(False, "Search past the local minimum for the best total.")
    sizes: Any = option(
        None,
        "Rows in each cluster: equal, MIN:MAX or N1,N2,...",
        "LIMITS",
        lambda value, _: Sizes.of(value),
    )
    silhouette: bool = option(False, "Add each row's silhouette value.")
    stability: bool = _stability()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sizes and (flag := self.by_single_rows()):
            raise OptionError(f"{flag} moves single rows, which would break --sizes")

    def by_single_rows(self) -> str | None:
        """The flag, if any, that moves one row at a time."""
        return "--refine" if self.refine else "--online-phase" if self.online_phase else None

    def check_with(self, preparing: PrepareOptions, counts: Sequence[int] = ()) -> None:
        preparing.refuse_gaps(self.by_single_rows())
        super().check_with(preparing)
        if len(counts) > 1 and self.sizes and self.sizes.each:
            raise OptionError("--sizes with a number for each cluster fixes -k; give one count")


@dataclass(kw_only=True)
class FcmOptions(MethodOptions):
    """MATLAB's `fcmOptions`, and ours."""

    # None is the default exponent, which may be lowered if the centres coincide.
    exponent: float | str | None = option(
        None, "Fuzziness, above 1, or auto (default: 2).", "M", _exponent
    )
    distance: str = one_of("euclidean", NORMS, "The norm")
    cluster_volume: float = option(
        1.0, "For mahalanobis (default: 1).", "X", _bounded(lambda x: x > 0, "be above 0")
    )
    start: Any = option(
        None,
        "random (MATLAB's), plus, a file of centres, '2,1;2,3', or a saved model to refit. "
        "Default: random, then plus if that ends badly.",
        "START",
        offers=FCM_STARTS,
        is_compared=False,
    )
    replicates: int | None = _replicates()
    max_iter: int | None = _max_iter()
    # None is the default, under which a run also waits for its memberships to settle.
    min_improvement: float | None = option(
        None,
        "Stop when the objective changes by less (default: 1e-5, once memberships settle).",
        "X",
        _bounded(lambda x: x >= 0, "be 0 or more"),
    )
    min_membership: float = option(
        0.0,
        "Leave `cluster` empty if no membership reaches P.",
        "P",
        _bounded(lambda x: 0 <= x <= 1, "lie from 0 to 1"),
    )
    stability: bool = _stability()

    def __post_init__(self) -> None:
        for each in fields(self):  # in MATLAB's vector of options, NaN stands for the default
            if isinstance(value := getattr(self, each.name), float) and math.isnan(value):
                setattr(self, each.name, each.default)
        super().__post_init__()
        if self.cluster_volume != 1 and self.distance != "mahalanobis":
            raise OptionError("--cluster-volume applies to --distance mahalanobis only")


@dataclass
class PrepareOptions(Options):
    """What turns the data's own units into working units."""

    standardize: bool = option(False, "Turn each column into z-scores.")
    standardize_rows: bool = option(False, "Turn each row into z-scores.")
    missing: str = one_of("skip", MISSING, "Rows with gaps")
    log: Selection | None = option(
        None,
        "Take the logarithm of these long-tailed columns; or auto.",
        "LIST",
        _columns,
        offers=("auto",),
    )
    color_space: str = one_of("rgb", COLOR_SPACES, "Where to measure")

    def __post_init__(self) -> None:
        super().__post_init__()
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
class ColumnRequest(Options):
    """Which columns are features. `exact` takes just those names, in order, as a model does."""

    columns: Selection | None = option(
        None, "Columns to cluster on: names, positions or ranges (a,b or 2-5).", "LIST"
    )
    exclude: Selection | None = option(None, "Columns to leave out.", "LIST")
    weights: str | None = option(None, "A column of row weights.", "COLUMN")
    truth: str | None = option(None, "Known classes to score against; never a feature.", "COLUMN")
    exact: tuple[str, ...] | None = None
    categorical: Selection | None = option(
        None,
        "Make a 0/1 column of each level of these; or auto.",
        "LIST",
        _columns,
        offers=("auto",),
    )
    levels: dict[str, list[str]] = field(default_factory=dict)  # of the categories in `exact`
    hide: Selection | None = option(
        None, "Columns to leave out, and keep out of reports and workbooks.", "LIST", _columns
    )
    is_share: bool = False  # whether other tables hold more of the same rows

    def refused(self, select: Callable[[Selection, str], list[int]]) -> dict[int, str]:
        """The columns that are not to be clustered, as `select` finds them, and why."""
        excluded = dict.fromkeys(select(self.exclude or (), "--exclude"), EXCLUDED)
        return excluded | dict.fromkeys(select(self.hide or (), "--hide"), HIDDEN)


def _delimiter(typed: str, flag: str) -> str:
    mark = _SPELLED_OUT.get(typed.lower(), typed)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise OptionError(f"{flag} takes one ASCII character, tab or space, not {mark!r}")
    return mark


def _decimal(typed: str, flag: str) -> str:
    if (mark := _SPELLED_OUT.get(typed.lower(), typed)) not in (".", ","):
        raise OptionError(f"{flag} takes '.' or ',', not {mark!r}")
    return mark


def _encoding(name: str, flag: str) -> str:
    try:
        "x".encode(name)
    except LookupError:
        raise OptionError(f"{flag} {name!r} is unknown; try utf-8, cp1252 or utf-16") from None
    return name


def _lines(count: int, flag: str) -> int:
    if count < 0:
        raise OptionError(f"{flag} must be 0 or more, not {count}")
    return count


def _marks(given: Any, flag: str) -> tuple[str, ...]:
    return tuple(map(str, [given] if isinstance(given, str | Number) else given))


@dataclass(frozen=True)
class ReadOptions(Options):
    """The reading flags. Whatever is left at its default is worked out from the file."""

    header: bool | None = option(None, "Whether the first row holds names.")
    delimiter: str | None = option(
        None, "A character, tab or space.", "CHAR", _delimiter, offers=("tab", "space")
    )
    decimal: str | None = option(None, "The decimal mark: . or ,", "CHAR", _decimal)
    encoding: str | None = option(None, "Such as utf-8, cp1252 or shift_jis.", "NAME", _encoding)
    skip_rows: int | None = option(None, "Lines to skip at the top.", "N", _lines)
    na: tuple[str, ...] = option((), "One more mark for a missing value.", "TEXT", _marks)
    sheet: str | None = option(None, "The sheet of a workbook.", "NAME", lambda name, _: str(name))
    variable: str | None = option(None, "The variable of a MAT-file.", "NAME")


class ReadKeywords(TypedDict, total=False):
    """The reading flags, for a call that is given a path."""

    header: bool | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    skip_rows: int | None
    na: str | float | Sequence[str | float]
    sheet: str | int | None
    variable: str | None


@dataclass(frozen=True)
class Style:
    """How a text table is written."""

    delimiter: str = ","
    decimal: str = "."
    encoding: str = "utf-8"
    bom: bool = False
    newline: str = "\n"
