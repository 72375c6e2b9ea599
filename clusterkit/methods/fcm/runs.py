"""Single runs of FCM, from a start to an end whose centres may or may not coincide."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from clusterkit.data import starts
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN
from clusterkit.data.products import distance_table
from clusterkit.errors import ClusterkitWarning, OptionError, warn
from clusterkit.events import RunEnded, RunStarted, ignore
from clusterkit.methods.fcm import plus_start
from clusterkit.methods.fcm.loop import Run, iterate, update
from clusterkit.methods.fcm.memberships import Prototypes
from clusterkit.methods.fcm.norms import Euclidean, GathGeva, GustafsonKessel
from clusterkit.methods.fcm.passes import Passes
from clusterkit.methods.fcm.sums import Start
from clusterkit.methods.run_plan import RunPlan
from clusterkit.options import DEFAULT_EXPONENT, FcmOptions
from clusterkit.support.arrays import Floats, chunks

# Centres coincide if closer than this share of the RMS distance from a row to its nearest one.
_COINCIDENT = 0.1


@dataclass
class FcmFit:
    run: Run
    replicates: list[Run]
    coincide: bool
    warnings: list[ClusterkitWarning] = field(default_factory=list)

    def warn(self) -> None:
        """Left to the caller, who may be trying several fits and keep only one."""
        for warning in self.warnings:
            warn(warning)


def exponent_for(options: FcmOptions, n: int, p: int) -> float:
    if options.exponent == "auto":
        # Schwämmle and Jensen, Bioinformatics 26(22), 2010.
        return float(
            1
            + (1418 / n + 22.05) / p**2
            + (12.33 / n + 0.243) * p ** (-0.0406 * math.log(n) - 0.1134)
        )
    return float(options.exponent or DEFAULT_EXPONENT)


class Runner:
    """Makes the runs of one fit."""

    def __init__(self, data: Dataset, c: int, options: FcmOptions, plan: RunPlan) -> None:
        data.require_rows_for(c)
        self.data, self.options, self.stream, self.listen = data, options, plan.stream, plan.listen
        self.shapes = plan.shapes
        self.passes = Passes(data, c, plan.listen)
        n = data.rows.n if data.repeats is None else len(data.repeats)
        self.exponent = exponent_for(options, n, data.rows.p)
        is_round = options.distance == "euclidean"
        self.norm = Euclidean(data) if is_round else GustafsonKessel(data, options.cluster_volume)
        self.final_norm = GathGeva(data, 1.0) if options.distance == "fmle" else self.norm
        self.runs: list[Run] = []

    def start_for(self, start: str | Floats | None, number: int) -> Start:
        if isinstance(start, np.ndarray):
            centres = starts.in_working_units(self.data, start[number])
            if self.shapes[0] is not None:
                return Prototypes(centres, None, *self.shapes)
            if pair := next(_close_pairs(centres, 0.0), None):
                raise OptionError(
                    f"--start: centres {pair[0] + 1} and {pair[1] + 1} coincide, and fcm could "
                    "never part them; give different centres"
                )
            return self.passes.at(centres)
        if start == "plus":
            return plus_start.plus(self.passes, 1, self.stream, self.listen)[0]
        return self.passes.random_start(self.stream)

    def run(self, source: Start, exponent: float, replicates: int = 0) -> Run:
        """Fit from `source`. Runs beyond the user's `replicates` are the remedy's."""
        passes, options, number = self.passes, self.options, len(self.runs) + 1
        centres = preview = None
        if isinstance(source, Prototypes):
            centres = partial(self.data.preparation.centres_out, source.centres)
            preview = partial(passes.preview, source, exponent)
        self.listen(
            RunStarted("fcm", options.distance, number, replicates, centres, preview, exponent)
        )
        if self.final_norm is not self.norm:
            # Gath-Geva stays near wherever it starts, so Gustafson-Kessel goes first.
            most = min(options.max_iter or 100, 100)
            briefly = replace(options, max_iter=most, min_improvement=None)
            rough = iterate(passes, source, exponent, self.norm, briefly, ignore).prototypes
            source = update(passes, rough, exponent, self.final_norm)[0]
        run = iterate(passes, source, exponent, self.final_norm, options, self.listen)
        self.runs.append(run)
        iterations, objective = len(run.objectives), run.objectives[-1]
        self.listen(RunEnded(number, iterations, objective, run.converged, run.improvement_reached))
        return run

    def coincide(self, prototypes: Prototypes, passes: Passes | None = None) -> bool:
        """Judged on all the rows, or on the sample of `passes`."""
        centres, covariances = prototypes.centres, prototypes.covariances
        nearest = (passes or self.passes).sums(self.passes.at(centres), 1.0, outer=False)[1]
        scales = np.exp(nearest.log_scale)
        mean_square = float(nearest.second @ scales / (nearest.mass @ scales))
        pairs = _close_pairs(centres, _COINCIDENT**2 * mean_square)
        if covariances is None or not isinstance(self.norm, GustafsonKessel):
            return any(pairs)
        # Groups that cross share a centre but not a shape.
        shapes = self.norm.basis @ covariances @ self.norm.basis.T
        size = np.linalg.norm
        return any(size(shapes[a] - shapes[b]) <= _COINCIDENT * size(shapes[a]) for a, b in pairs)


def _close_pairs(centres: Floats, squared_gap: float) -> Iterator[tuple[int, int]]:
    for part in chunks(len(centres), len(centres)):
        is_close = distance_table(SQEUCLIDEAN, centres, centres[part]) <= squared_gap
        for a, b in np.argwhere(np.triu(is_close, part.start + 1)).tolist():
            yield a + part.start, b
