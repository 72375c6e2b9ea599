"""What the engine reports while it works. It never prints; displays and plots listen.

Centres and totals are in the units of the results. Costly fields are functions, so that only a
listener who wants them pays, and they hold only while the event is being delivered.
"""

from collections.abc import Callable
from dataclasses import dataclass

from clusterkit.support.arrays import Floats, Ints


@dataclass(slots=True)
class Preview:
    """The first rows of a fit in progress, for teaching."""

    numbers: Ints  # (m,) each row's place in the input, from 1
    values: Floats  # (m, p) in the data's own units
    distances: Floats  # (m, k) to the event's centres, as in D
    labels: Ints  # (m,) from 0
    memberships: Floats | None  # (m, c), fcm only
    total_rows: int


@dataclass(slots=True)
class RunStarted:
    """A replicate has its start. In k-means every row has just gone to its nearest centre."""

    method: str  # "kmeans" or "fcm"
    distance: str
    replicate: int
    replicates: int  # 0 for a run that tries to remedy a poor fit
    centres: Callable[[], Floats] | None  # None for fcm's random memberships
    preview: Callable[[int], Preview] | None
    exponent: float | None = None


@dataclass(slots=True)
class Iteration:
    """The centres were recomputed. `phase` is 1 (batch) or 2 (online), and 0 for fcm."""

    number: int
    phase: int
    moved: int
    objective: Callable[[], float]
    centres: Callable[[], Floats]
    preview: Callable[[int], Preview]


@dataclass(slots=True)
class Reassigned:
    """k-means gave every row to its nearest centre again; none moving ends the batch phase."""

    moved: int
    preview: Callable[[int], Preview]


@dataclass(slots=True)
class RunEnded:
    replicate: int
    iterations: int
    objective: float
    converged: bool
    # fcm stopped because the objective changed by less than the minimum improvement.
    improvement_reached: bool = False


@dataclass(slots=True)
class RunChosen:
    """The fit is over. `replicate` is the run that the result comes from."""

    replicate: int
    objective: float


@dataclass(slots=True)
class Progress:
    """A step of long work other than iterating; `total` is None if it is not known."""

    task: str
    done: int
    total: int | None


@dataclass(slots=True)
class Note:
    text: str


@dataclass(slots=True)
class Searched:
    """A search went on from the best replicate's total."""

    name: str  # as a sentence opens with it
    before: float
    after: float


type Event = RunStarted | Iteration | Reassigned | RunEnded | Searched | RunChosen | Progress | Note
type Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a silent run."""


class HearsEveryRun:
    """A listener of this kind is told even of the fits that serve another job."""


def without_runs(listen: Listener) -> Listener:
    """For fits that serve another job: pass on progress and notes, but not each iteration."""
    if listen is ignore or isinstance(listen, HearsEveryRun):
        return listen
    return lambda event: listen(event) if isinstance(event, Progress | Note) else None
