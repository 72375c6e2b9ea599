"""A fit's result, as judging and reporting see it. The classes that users get add to it."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from clusterkit import places
from clusterkit.data import statistics
from clusterkit.data.dataset import Dataset, prepared
from clusterkit.data.input import Input
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import Rows, local
from clusterkit.errors import DataError, warnings_kept
from clusterkit.events import Event, HearsEveryRun, Iteration, RunChosen, RunStarted
from clusterkit.method import METHODS, Method
from clusterkit.methods.model import Baseline, Model, sampled_distances
from clusterkit.support.arrays import Columns, Floats, Ints

if TYPE_CHECKING:
    from clusterkit.evaluate.choosing_k import Evaluation
    from clusterkit.evaluate.groups import Grouping

# Keywords that ask for more than the fit, and change nothing in it.
_EXTRAS = "silhouette", "stability"


class Result:
    principle: ClassVar[str] = ""  # for a reader who does not know the method
    # What each method's result must set:
    IDX: Ints
    iterations: int
    converged: bool
    objective: float  # the k-means total or the last FCM objective
    title: str
    # And what it may:
    replicates: Sequence[Any] = ()
    centre_kind: str | None = None  # what its centres are, unless they are plain means
    # The replicates' lowest and highest totals, if a search might well find a lower one.
    disagreement: tuple[float, float] | None = None
    lower_total: float | None = None  # one that was found, but is not clearly better than MATLAB's
    is_searched = can_refine = False
    least_membership = 0.0  # that a row needs in order to be labelled
    silhouettes: Floats | None = None  # each row's value, if it was asked for
    validity: dict[int, float] | None = None  # the index of each count, if several were tried
    votes: Evaluation | None = None  # on each k, if several were tried
    known_stability: Floats | None = None  # `stability`, once that has been asked for
    is_plain = False  # whether it is sqeuclidean k-means, with no limits on sizes or iterations

    def __init__(self, model: Model, source: Input, data: Dataset, origin: Origin) -> None:
        self._model, self.origin, self.seed = model, origin, origin.seed
        self.left_out, self.reopen = source.left_out, source.reopen
        self.shape, self.is_weighted = (source.rows.n, source.rows.p), source.rows.weighted
        self.columns, self.placeholders, self.warnings = (
            model.columns,
            source.placeholders,
            origin.warnings,
        )
        self.extent, self.rows_with_gaps = data.raw_extent, data.raw_extent.incomplete
        self.cluster_figures: Columns = {}  # for a report, beside each cluster's size and centre
        self.findings: dict[str, Any] = {}  # what the layers above have worked out already
        # D and U are worked out later from the caller's array, which the caller may change.
        self._rows = source.rows.detached()
        self._source = replace(source, rows=self._rows)
        self._fingerprint = self._rows.fingerprint(self.extent.checksum)

    def reworded(self, model: Model, source: Input, warnings: list[str]) -> Self:
        """The same clusters and rows, under other words."""
        other = copy.copy(self)
        other._model = vars(other)["model"] = model
        other._source, other.columns = source, model.columns
        other.reopen, other.warnings = source.reopen, warnings
        return other

    @property
    def method(self) -> Method:
        return METHODS[self._model.method]

    @property
    def place(self) -> places.Place:
        return self._rows.place

    @cached_property
    def model(self) -> Model:
        """Its baseline takes a look at the rows, which a caller who wants only labels is spared."""
        model = vars(self)["model"] = self._model
        with suppress(DataError):  # X has changed, so the model goes without
            if self._rows.fingerprint(self.extent.checksum) == self._fingerprint:
                distances = sampled_distances(self._rows, model.preparation, model.working_centres)
                model.baseline = Baseline.of(
                    self.sizes, self._rows, self.extent, model.schema, distances
                )
        return model

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows in each cluster. A picture's row stands for several pixels."""
        repeats = None if self._source.repeats is None else local(self._rows).weights
        return np.asarray(np.bincount(self.IDX, repeats, self._model.k + 1), np.int64)[1:]

    @property
    def labels(self) -> Ints:
        """IDX counted from 0, for NumPy indexing; -1 for a row left out."""
        return self.IDX - 1

    @property
    def explained(self) -> float | None:
        """The share of the variance that lies between the clusters, if the fit itself tells."""
        return None

    def strengths(self) -> Floats | None:
        """How firmly each row belongs to its cluster, from 0 to 1, where that has degrees."""
        return None

    def refitted(self, data: Dataset, stream: RandomStream) -> Ints:
        """The cluster, from 1, of each of other working rows, fitted afresh in the same way."""
        raise NotImplementedError

    @property
    def rows(self) -> Rows:
        """The rows that were clustered, as given."""
        if not self._source.is_private and self._rows.fingerprint() != self._fingerprint:
            raise DataError("X was changed after the fit; read D, U or IDX first, or pass a copy")
        return self._rows

    @property
    def source(self) -> Input:
        """The rows, with what is known of their table."""
        return replace(self._source, rows=self.rows)

    def working(self) -> Dataset:
        """The rows as the fit saw them."""
        places.refuse_as(self.place & places.SPARSE, "judging the clusters")
        data = prepared(self.rows, statistics.extent(self.rows), self.model.preparation)
        data.schema, data.repeats = self.model.schema, self._source.repeats
        return data

    @cached_property
    def grouping(self) -> "Grouping":
        from clusterkit.evaluate.groups import Grouping

        return (self.votes and self.votes.grouping) or Grouping(self.working())

    @property
    def has_groups(self) -> bool | None:
        """Whether the data show groups at all; None if the test cannot tell."""
        return self.grouping.found


@dataclass
class Origin:
    """How a result came about."""

    fit: Callable[..., Any]  # takes X, the count and the keywords
    count: Any  # of clusters, as it was asked for
    keywords: dict[str, Any]  # those that were given
    seed: int
    position: Any  # of a random stream that had been drawn from already
    paths: dict[str, str]  # of the arguments that were given as files, X among them
    warnings: list[str]  # all that the call gives

    @property
    def model(self) -> Model | None:
        """The one that the fit carried on from."""
        start = self.keywords.get("start")
        return start if isinstance(start, Model) else None

    @property
    def filling(self) -> str:
        """What was put in a column's gaps."""
        return "value in the model" if self.model else str(self.keywords.get("missing"))

    def course(self, source: Input, objective: float) -> Course:
        """Found by fitting again, since keeping it would slow every fit."""
        is_fresh, recorder = self.position is None, _Recorder(objective)
        seed = self.seed if is_fresh else RandomStream.resumed(self.position)
        keywords = {name: value for name, value in self.keywords.items() if name not in _EXTRAS}
        with warnings_kept(hushed=True):
            self.fit(source, self.count, keywords | {"seed": seed, "display": recorder})
        return recorder.course


@dataclass
class Course:
    centres: list[Floats] = field(default_factory=list)
    objectives: list[float] = field(default_factory=list)


class _Recorder(HearsEveryRun):
    """Listens to a fit, and keeps the course of the run that ended at `objective`."""

    def __init__(self, objective: float) -> None:
        self._objective = objective
        self._courses: dict[int, Course] = {}
        self._running = self.course = Course()

    def __call__(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._running = self._courses[event.replicate] = Course(
                [event.centres()] if event.centres else []
            )
        elif isinstance(event, Iteration):
            self._running.centres.append(event.centres())
            self._running.objectives.append(event.objective())
        elif isinstance(event, RunChosen) and event.objective == self._objective:
            self.course = self._courses[event.replicate]
