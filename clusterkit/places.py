"""What runs where: the one table of the work that Dask, sparse rows and pictures cannot take."""

from collections.abc import Mapping
from enum import Flag, auto
from typing import Any, NamedTuple

from clusterkit.errors import OptionError
from clusterkit.vocabulary import as_flag


class Place(Flag):
    """Where the rows are. Dense rows of a table, on one machine, take everything."""

    HERE = 0
    DASK = auto()
    SPARSE = auto()
    PICTURE = auto()


HERE, DASK, SPARSE, PICTURE = Place.HERE, Place.DASK, Place.SPARSE, Place.PICTURE


class Limit(NamedTuple):
    not_on: Place
    subject: str | None = None  # of the message, if that is not the work as it is typed
    remedy: str = "leave it out"


_ONE_ROW = "{}, which moves one row at a time,"
_TWO_DISTANCES = "use sqeuclidean or cosine"
_TWO_PLOTS = "choose clusters or profiles"
# The first that applies is the one that is named.
LIMITS = {
    "--distance cityblock": Limit(DASK | SPARSE, "cityblock distance, whose centres are medians,"),
    "--distance correlation": Limit(SPARSE, "correlation distance", _TWO_DISTANCES),
    "--distance hamming": Limit(SPARSE, "hamming distance", _TWO_DISTANCES),
    "--refine": Limit(DASK | SPARSE, _ONE_ROW),
    "--online-phase": Limit(DASK | SPARSE, _ONE_ROW),
    **dict.fromkeys(("--sizes", "--silhouette"), Limit(DASK | SPARSE | PICTURE)),
    "-k auto": Limit(DASK | SPARSE, "choosing k"),
    "--stability": Limit(DASK | SPARSE | PICTURE),
    "fcm": Limit(SPARSE, "anything but kmeans", "use that"),
    **dict.fromkeys(("evalclusters", "compare", "silhouette"), Limit(DASK | SPARSE)),
    **dict.fromkeys(("--save", "--report", "--truth"), Limit(DASK | PICTURE)),
    **dict.fromkeys(("--plot", "--emit json"), Limit(DASK)),
    "--plot-kind silhouette": Limit(SPARSE | PICTURE, remedy=_TWO_PLOTS),
    "--plot-kind path": Limit(SPARSE | PICTURE, remedy=_TWO_PLOTS),
    **dict.fromkeys(("--standardize", "--standardize-rows", "--log"), Limit(SPARSE)),
    "--color-space lab": Limit(SPARSE),
    "--missing median": Limit(DASK | SPARSE | PICTURE),
    **dict.fromkeys(
        ("--missing mean", "--missing partial", "--categorical"), Limit(SPARSE | PICTURE)
    ),
    **dict.fromkeys(
        (
            *("--missing error", "--weights", "--columns", "--exclude", "--show", "--hide"),
            *("--plot-kind", "--plot-columns", "--scheduler", "--header", "--no-header"),
            *("--delimiter", "--decimal", "--encoding", "--skip-rows", "--sheet", "--variable"),
        ),
        Limit(PICTURE),
    ),
}


def asked(given: Mapping[str, Any]) -> list[str]:
    """The work that these options ask for, as the table names it."""
    works = ["--no-header"] * (given.get("header") is False)
    for name, value in given.items():
        if not (value is None or value is False or (isinstance(value, list) and not value)):
            works.append(as_flag(name))
        if isinstance(value, str):
            works.append(f"{as_flag(name)} {value.lower()}")
    return works


def runs(work: str, place: Place) -> bool:
    return not place & LIMITS[work].not_on


def refuse(place: Place, *works: str) -> None:
    for work in (work for work in LIMITS if work in works and not runs(work, place)):
        _, subject, remedy = LIMITS[work]
        refuse_as(place & LIMITS[work].not_on, (subject or work).format(work), remedy)


def refuse_as(place: Place, subject: str, remedy: str = "leave it out") -> None:
    """Also for what only a file or a model can tell, and no option does."""
    if DASK in place:
        raise OptionError(f"{subject} needs all the rows on one machine, so it cannot run on Dask")
    if SPARSE in place:
        raise OptionError(
            f"{subject} would make the sparse rows dense; {remedy}, "
            "or give a dense copy (X.toarray(), or full(X) in MATLAB)"
        )
    if PICTURE in place:
        is_gap = subject.startswith("--missing")
        ending = "; a pixel with a gap is always left out" if is_gap else ", not for pictures"
        raise OptionError(f"{subject} is for tables{ending}")
