"""FCM from start to finish: replicates, the loop of each, then the remedy for a collapse or a
poor minimum.

The loop alternates the two updates of `updates.py`: memberships, then centres. U is never held. A
pass works it out for a few rows at a time, and adds them to the weighted sums.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from clusterkit.data import starts
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN
from clusterkit.data.products import distance_table
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import Span
from clusterkit.data.starts import RunPlan
from clusterkit.errors import (
    ClusterkitWarning,
    ConvergenceWarning,
    OptionError,
    RemedyWarning,
    warn,
)
from clusterkit.events import Iteration, Listener, Progress, RunChosen, RunEnded, RunStarted, ignore
from clusterkit.methods.fcm import plus_start
from clusterkit.methods.fcm.norms import Euclidean, GathGeva, GustafsonKessel, Objective
from clusterkit.methods.fcm.passes import Passes, SpanSums, Start
from clusterkit.methods.fcm.updates import Prototypes, update_centres
from clusterkit.options import CRITERIA, DEFAULT_EXPONENT, FcmOptions
from clusterkit.support.arrays import Floats, chunks

# Centres coincide if closer than this share of the RMS distance from a row to its nearest one.
_COINCIDENT = 0.1
_MATLAB_ITERATIONS = 100
_MATLAB_IMPROVEMENT = 1e-5
# Memberships that have not settled by now never will, as with flat clusters of a few rows.
_MOST_ITERATIONS = 5000
_SETTLED = 1e-3
# A run is far from settled if a membership moves this much, or moves while the objective falls
# by this share. From a random start on many rows, the first moves are small.
_RESTLESS, _STEEP = 0.05, 0.01
# A centre that moved so far that only this share of the objective is left is measured again.
_CANCELLED = 1e-4
LOWER_EXPONENTS = (1.7, 1.5, 1.3, 1.2, 1.1, 1.05)
_SPARE_STARTS = 5
_TRIAL_ITERATIONS, _TRIAL_GAIN = 100, 1e-7
_CLEARLY_BETTER = math.log(0.99)


@dataclass
class Run:
    prototypes: Prototypes
    exponent: float
    objectives: list[float]  # as reported
    rank: float
    converged: bool
    improvement_reached: bool

    @property
    def is_premature(self) -> bool:
        """Whether the user's minimum improvement ended it far from any minimum."""
        return self.improvement_reached and not self.converged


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


def fit(data: Dataset, c: int, options: FcmOptions, plan: RunPlan) -> FcmFit:
    runner, start, replicates = _Runner(data, c, options, plan), plan.start, plan.replicates
    remedies = _Remedies(runner, plan.stream.aside()) if start is None else None
    runs = [
        runner.run(runner.start_for(start, number), runner.exponent, replicates)
        for number in range(replicates)
    ]
    best = min(runs, key=lambda run: run.rank)
    # A run that the user's rule stopped early has reached neither a collapse nor a minimum.
    result = FcmFit(best, runs, not best.is_premature and runner.coincide(best.prototypes))
    if remedies and c > 1 and not best.is_premature:
        remedies.refit(result)
    if remedies and result.coincide and options.exponent is None:
        remedies.lower_exponent(result)
    if result.coincide:
        remedy = "leave out --start, or " if start is not None else ""
        message = (
            f"Some centres coincide at exponent {result.run.exponent:g}, so their memberships "
            f"mean little; {remedy}try a lower --exponent or fewer clusters."
        )
        result.warnings.append(ConvergenceWarning(message))
    if not result.run.converged:
        message = f"Failed to converge in {len(result.run.objectives)} iterations."
        if result.run.is_premature:
            message = (
                f"--min-improvement {options.min_improvement:g} stopped the run at iteration "
                f"{len(result.run.objectives)}, with memberships far from settled; "
                "leave it out, or give a lower one."
            )
        result.warnings.append(ConvergenceWarning(message))
    chosen = 1 + [run is result.run for run in runner.runs].index(True)
    plan.listen(RunChosen(chosen, result.run.objectives[-1]))
    return result


def _iterate(
    passes: Passes,
    start: Start,
    exponent: float,
    norm: Euclidean,
    options: FcmOptions,
    listen: Listener,
) -> Run:
    """Update until MATLAB's stop rule holds and, unless the user set it, memberships settle."""
    least = options.min_improvement
    old, objectives = start, list[float]()
    is_done = converged = is_flat = False
    while not is_done and len(objectives) < (options.max_iter or _MOST_ITERATIONS):
        new, objective = _update(passes, old, exponent, norm)
        objectives.append(norm.reported(objective))
        centres = partial(passes.data.preparation.centres_out, new.centres)
        preview = partial(passes.preview, new, exponent)
        listen(Iteration(len(objectives), 0, 0, partial(float, objectives[-1]), centres, preview))
        if len(objectives) > 1 and isinstance(old, Prototypes):
            has_moved = partial(passes.spans.map, SpanSums.has_moved, old, new, exponent)
            change = abs(objectives[-1] - objectives[-2])
            is_flat = change < (_MATLAB_IMPROVEMENT if least is None else least)
            if is_flat and least is not None:
                is_steep = change > _STEEP * abs(objectives[-1])
                is_done, converged = True, not any(has_moved(_SETTLED if is_steep else _RESTLESS))
            elif is_flat or (options.max_iter is None and len(objectives) >= _MATLAB_ITERATIONS):
                # The objective alone would stop at once on data in small units.
                is_done = converged = not any(has_moved(_SETTLED))
        old = new
    return Run(new, exponent, objectives, norm.rank(objective), converged, is_done and is_flat)


def _update(
    passes: Passes, old: Start, exponent: float, norm: Euclidean
) -> tuple[Prototypes, Objective]:
    """Both updates. The objective is that of the old memberships with the new centres."""
    about, sums = passes.sums(old, exponent, norm.needs_outer)  # memberships, from the old centres
    centres, spread, kept = update_centres(about, sums.divisors, sums.first, sums.second)
    if kept < _CANCELLED:
        sums = passes.careful_sums(old, exponent, centres, norm.needs_outer)
        centres, spread, _ = update_centres(centres, sums.divisors, sums.first, sums.second)
    return norm.update(centres, spread, sums)


class _Runner:
    """Makes the runs of one fit."""

    def __init__(self, data: Dataset, c: int, options: FcmOptions, plan: RunPlan) -> None:
        data.require_rows_for(c)
        self.data, self.options, self.stream, self.listen = data, options, plan.stream, plan.listen
        self.shapes = plan.shapes
        self.passes = Passes(data, c, plan.listen)
        n = data.rows.n if data.repeats is None else len(data.repeats)
        self.exponent = _exponent_for(options, n, data.rows.p)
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
            rough = _iterate(passes, source, exponent, self.norm, briefly, ignore).prototypes
            source = _update(passes, rough, exponent, self.final_norm)[0]
        run = _iterate(passes, source, exponent, self.final_norm, options, self.listen)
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


def _exponent_for(options: FcmOptions, n: int, p: int) -> float:
    if options.exponent == "auto":
        # Schwämmle and Jensen, Bioinformatics 26(22), 2010.
        return float(
            1
            + (1418 / n + 22.05) / p**2
            + (12.33 / n + 0.243) * p ** (-0.0406 * math.log(n) - 0.1134)
        )
    return float(options.exponent or DEFAULT_EXPONENT)


def _close_pairs(centres: Floats, squared_gap: float) -> Iterator[tuple[int, int]]:
    for part in chunks(len(centres), len(centres)):
        is_close = distance_table(SQEUCLIDEAN, centres, centres[part]) <= squared_gap
        for a, b in np.argwhere(np.triu(is_close, part.start + 1)).tolist():
            yield a + part.start, b


class _Remedies:
    def __init__(self, runner: _Runner, stream: RandomStream) -> None:
        self._runner, self._stream = runner, stream

    @cached_property
    def _sample(self) -> Passes | None:
        """On many rows, starts are drawn from a sample, and tried on it first."""
        runner, c = self._runner, self._runner.passes.clusters
        sample = plus_start.coreset(runner.data, c, self._stream, runner.listen)
        return Passes(sample, c, runner.listen, runner.data.rows.n) if sample else None

    @cached_property
    def _spare_start(self) -> Prototypes:
        """The best of a few `plus` starts, drawn without touching MATLAB's stream."""
        runner, passes = self._runner, self._sample or self._runner.passes
        drawn = plus_start.plus(passes, _SPARE_STARTS, self._stream, runner.listen)
        best = min(drawn, key=lambda start: self._rank(passes, start))
        return plus_start.at_means(runner.passes, best.centres) if self._sample else best

    def _rank(self, passes: Passes, start: Prototypes) -> float:
        moments = passes.sums(start, self._runner.exponent, outer=False)[1]
        return Objective.of(moments.second, moments.log_scale).log

    def _promising_start(self, exponent: float) -> Prototypes | None:
        """Where the spare start leads on the sample; None if the centres coincide there."""
        runner, sample, start = self._runner, self._sample, self._spare_start
        if not sample or runner.options.distance != "euclidean":
            return start
        before = math.inf
        for _ in range(_TRIAL_ITERATIONS):
            start, objective = _update(sample, start, exponent, runner.norm)
            if not objective.log < before - _TRIAL_GAIN:
                break
            before = objective.log
        return None if runner.coincide(start, sample) else start

    def refit(self, result: FcmFit) -> None:
        runner, start = self._runner, self._spare_start
        # The adaptive norms' objectives are not the start's, so for them only a fit can tell.
        is_round = runner.options.distance == "euclidean"
        if is_round and not result.coincide:
            if not self._rank(runner.passes, start) < result.run.rank + _CLEARLY_BETTER:
                return
        elif runner.options.exponent is None:
            if not (promising := self._promising_start(runner.exponent)):
                return  # a lower exponent comes next
            start = promising
        run = runner.run(start, runner.exponent)
        coincide = runner.coincide(run.prototypes)
        margin = 0.0 if result.coincide and not coincide else _CLEARLY_BETTER
        if run.rank < result.run.rank + margin:
            fault = "centres that coincide" if result.coincide else "a poor minimum"
            message = (
                f"MATLAB's random start ended in {fault} (objective "
                f"{result.run.objectives[-1]:g}); refitted from a plus start "
                f"({run.objectives[-1]:g}). --start random keeps the first."
            )
            # Two fits that both leave next to nothing are the same fit.
            if not 0 < result.run.objectives[-1] < 1e-12 * result.run.objectives[0]:
                result.warnings.append(RemedyWarning(message))
            result.run, result.coincide = run, coincide

    def lower_exponent(self, result: FcmFit) -> None:
        runner = self._runner
        for exponent in LOWER_EXPONENTS:
            if not (start := self._promising_start(exponent)):
                continue
            run = runner.run(start, exponent)
            if not runner.coincide(run.prototypes):
                result.run, result.coincide = run, False
                result.warnings = [lowered_warning(exponent)]
                return


def lowered_warning(exponent: float) -> RemedyWarning:
    return RemedyWarning(
        f"Centres coincide at exponent {DEFAULT_EXPONENT:g}, so exponent {exponent:g} was used. "
        f"--exponent {DEFAULT_EXPONENT:g} keeps the default."
    )


def validity_indices(data: Dataset, run: Run) -> dict[str, float]:
    """Xie-Beni and partition entropy (lower is better), and the partition coefficient (higher)."""
    centres = run.prototypes.centres
    if len(centres) == 1:
        return dict.fromkeys(CRITERIA["fcm"], np.nan)
    parts = data.rows.spans.per_block(_sums, run.prototypes, run.exponent)
    mass, compactness, squares, entropy = np.sum(parts, axis=0)
    gaps = SQEUCLIDEAN.between(centres, centres)
    np.fill_diagonal(gaps, np.inf)
    xie_beni = compactness / mass / gaps.min() if gaps.min() else np.inf
    values = xie_beni, squares / mass, entropy / mass
    return dict(zip(CRITERIA["fcm"], map(float, values), strict=True))


def _sums(span: Span, prototypes: Prototypes, exponent: float) -> list[Floats]:
    def of_chunk(part: slice) -> Floats:
        U = prototypes.memberships(span.read(part), exponent)
        squared = Prototypes(prototypes.centres, distance=prototypes.distance).squared(
            span.read(part)
        )
        terms = (U, U**exponent * squared, U * U, -U * np.log(np.maximum(U, 1e-300)))
        return np.array([span.weighted(term, part).sum() for term in terms])

    return span.block_sums(of_chunk, max(prototypes.centres.shape))


def fit_each(data: Dataset, counts: list[int], options: FcmOptions, plan: RunPlan) -> list[FcmFit]:
    """A fit for each count, all at one exponent, since indices at different ones do not compare.

    Left to its default, the exponent is lowered until the centres part at most counts, or else at
    as many as they ever do.
    """
    data.require_rows_for(counts[-1])
    is_free = options.exponent is None and plan.start is None
    best: list[FcmFit] = []
    for exponent in (options.exponent or DEFAULT_EXPONENT, *LOWER_EXPONENTS * is_free):
        fixed, fits = replace(options, exponent=exponent), []
        for place, c in enumerate(counts):
            plan.listen(Progress("Trying each number of clusters", place, len(counts)))
            fits.append(fit(data, c, fixed, plan.quiet()))
            if best and not fits[-1].coincide:
                fits[-1].warnings = [lowered_warning(fits[-1].run.exponent)]
        if not best or _collapsed(fits) < _collapsed(best):
            best = fits
        if 2 * _collapsed(best) < sum(c > 1 for c in counts) or counts == [1]:
            break
    return best


def _collapsed(fits: list[FcmFit]) -> int:
    return sum(each.coincide for each in fits)
