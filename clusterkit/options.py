"""The words and numbers that options take, and the check of each one's value."""

import csv
import math
import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

from clusterkit import option_values
from clusterkit.errors import OptionError
from clusterkit.support import limits

DISTANCES: tuple[str, ...] = get_args(option_values.DistanceName)
KMEANS_STARTS: tuple[str, ...] = get_args(option_values.KMeansStart)
EMPTY_ACTIONS: tuple[str, ...] = get_args(option_values.EmptyAction)
NORMS: tuple[str, ...] = get_args(option_values.NormName)
FCM_STARTS: tuple[str, ...] = get_args(option_values.FcmStart)
MISSING: tuple[str, ...] = get_args(option_values.Missing)
GAP_DISTANCES = ("sqeuclidean", "euclidean")
DISPLAYS: tuple[str, ...] = get_args(option_values.DisplayLevel)
CRITERIA: dict[str, tuple[str, ...]] = {
    "kmeans": get_args(option_values.KMeansCriterion),
    "fcm": get_args(option_values.FcmCriterion),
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

# Names, positions from 1 and ranges: "a,b", "2-5" or ["a", 3].
type Selection = str | Sequence[str | int]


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


def check_counts(
    count: Any, flag: str, replicates: Any, start: Any, rules: tuple[str, ...]
) -> tuple[int | None, int | None]:
    """The numbers of clusters and replicates, if given. Only centres can stand in for the first."""
    if count is None and needs_count(start, rules):
        raise OptionError(f"give the number of clusters with {flag}, or centres with --start")
    return (
        None if count is None else cluster_count(count, flag),
        None if replicates is None else whole(replicates, "--replicates"),
    )


def needs_count(start: Any, rules: tuple[str, ...]) -> bool:
    return start is None or (isinstance(start, str) and start.lower() in rules)


def output_count(nargout: Any, most: int = 4) -> int | None:
    if nargout is not None and whole(nargout, "nargout") > most:
        raise OptionError(f"nargout must be {most} or less, not {nargout}")
    return None if nargout is None else int(nargout)


def refuse_on_dask(work: str | None) -> None:
    if work:
        raise OptionError(f"{work} needs all the rows on one machine, so it cannot run on Dask")


def refuse_on_sparse(work: str | None, remedy: str = "leave it out") -> None:
    if work:
        raise OptionError(
            f"{work} would make the sparse rows dense; {remedy}, "
            "or give a dense copy (X.toarray(), or full(X) in MATLAB)"
        )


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
