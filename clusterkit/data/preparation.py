"""From the data's own units to the working units of a fit, and back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clusterkit.data.distances import OBSERVED, SQEUCLIDEAN, Distance
from clusterkit.data.exact_scale import ExactScale
from clusterkit.data.preparation_steps import (
    STEPS,
    KeepGaps,
    Standardize,
    StandardizeRows,
    Step,
    ToLab,
)
from clusterkit.support.arrays import Flags, Floats
from clusterkit.support.saved import Saved


@dataclass(frozen=True)
class Preparation:
    """The steps that were learned, then the distance's own form, then the exact scale."""

    steps: tuple[Step, ...] = ()
    distance: Distance = SQEUCLIDEAN
    scale: ExactScale = field(default_factory=ExactScale)

    @classmethod
    def load(cls, saved: Saved, distance: Distance) -> Preparation:
        steps = tuple(filter(None, (kind.load(saved) for kind in STEPS)))
        return cls.of(steps, distance, ExactScale.load(saved))

    @classmethod
    def of(
        cls, steps: tuple[Step, ...], distance: Distance, scale: ExactScale | None = None
    ) -> Preparation:
        """With the form of `distance` that the steps call for."""
        keeps_gaps = any(isinstance(step, KeepGaps) for step in steps)
        return cls(steps, OBSERVED if keeps_gaps else distance, scale or ExactScale())

    def fields(self) -> dict[str, Any]:
        fields = {key: value for kind in STEPS for key, value in kind.unused.items()}
        for step in self.steps:
            fields |= step.fields()
        return fields | vars(self.scale)

    def step[Kind: Step](self, kind: type[Kind]) -> Kind | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    @property
    def changes_rows(self) -> bool:
        changing = [step for step in self.steps if not isinstance(step, KeepGaps)]
        return bool(changing or self.scale) or self.distance.power == 0

    @property
    def is_ours(self) -> bool:
        """Whether the rows are other than a script would hand to MATLAB. Colours are not."""
        return any(not isinstance(step, ToLab) for step in self.steps)

    def is_placed(self, working: Floats) -> Flags:
        """Which of these rows have the values that it takes to give them a cluster."""
        gaps = np.isnan(working)
        return np.asarray(~(gaps.all(axis=1) if self.distance.takes_gaps else gaps.any(axis=1)))

    @property
    def _steps_of_centres(self) -> tuple[Step, ...]:
        """Standardized rows have no way back, so their centres are in those units."""
        rows = self.step(StandardizeRows)
        return self.steps[self.steps.index(rows) :] if rows else self.steps

    def apply(self, X: Floats, first: int = 0) -> Floats:
        """Rows in working units. `first` is the number of rows before them, for errors."""
        for step in self.steps:
            X = step.apply(X)
        return self.scale.apply(self.distance.prepare(X, first))

    def centres_in(self, centres: Floats) -> Floats:
        """Centres from the data's units to working units; the inverse of `centres_out`."""
        for step in self._steps_of_centres:
            centres = step.to_centres(centres)
        return self.scale.apply(centres)

    def centres_out(self, centres: Floats) -> Floats:
        centres = self.scale.undo(centres)
        for step in reversed(self._steps_of_centres):
            centres = step.undo(centres)
        return centres

    def covariances_out(self, covariances: Floats) -> Floats:
        scores = self.step(Standardize)
        units = scores.deviation if scores else np.ones(covariances.shape[1])
        with np.errstate(over="ignore"):
            return self.distances_out(covariances) * units * units[:, None]

    def can_measure(self, points: Floats) -> bool:
        """Whether squared distances to these points, in the data's units, stay finite."""
        with np.errstate(over="ignore"):
            return not (self.distance.power and (np.abs(self.centres_in(points)) > 1e150).any())

    def distances_out(self, values: Floats | float) -> Floats:
        """Distances or their sums without the binary scale. They stay in z-units."""
        if not self.scale.binary_scale:
            return np.asarray(values)
        with np.errstate(over="ignore"):
            return np.asarray(np.ldexp(values, -self.scale.binary_scale * self.distance.power))
