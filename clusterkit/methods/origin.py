"""How a result came about: the call that gave it, and the course that the fit took."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clusterkit.data.input import Input
from clusterkit.data.random_stream import RandomStream
from clusterkit.errors import warnings_kept
from clusterkit.events import Event, HearsEveryRun, Iteration, RunChosen, RunStarted
from clusterkit.methods.model import Model
from clusterkit.support.arrays import Floats

# Keywords that ask for more than the fit, and change nothing in it.
_EXTRAS = "silhouette", "stability", "nargout"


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


@dataclass
class Origin:
    fit: Callable[..., Any]
    count: Any  # of clusters, as it was asked for
    keywords: dict[str, Any]  # those that were given
    seed: int
    position: Any  # of a random stream that had been drawn from already
    paths: dict[str, str]  # of the arguments that were given as files, X among them

    @property
    def model(self) -> Model | None:
        """The one that the fit carried on from."""
        start = self.keywords.get("start")
        return start if isinstance(start, Model) else None

    @property
    def filling(self) -> str:
        """What was put in a column's gaps."""
        return "value in the model" if self.model else str(self.keywords.get("missing"))

    def started_at(self, start: Any) -> Origin:
        """Centres are kept as they were read, since their file may change or be a pipe."""
        if isinstance(start, np.ndarray) and not self.model:
            self.keywords["start"] = start.copy()
        return self

    def course(self, source: Input, objective: float) -> Course:
        """Found by fitting again, since keeping it would slow every fit."""
        is_fresh, recorder = self.position is None, _Recorder(objective)
        seed = self.seed if is_fresh else RandomStream.resumed(self.position)
        keywords = {name: value for name, value in self.keywords.items() if name not in _EXTRAS}
        with warnings_kept(hushed=True):
            self.fit(source, self.count, **keywords, seed=seed, display=recorder)
        return recorder.course
