"""The FCM loop, which alternates the two updates of `updates.py`: memberships, then centres.

U is never held. A pass (`SpanSums.centre_sums`) works it out for a few rows at a time, and adds
them to the weighted sums.
"""

from dataclasses import dataclass
from functools import partial

from clusterkit.events import Iteration, Listener
from clusterkit.methods.fcm.memberships import Prototypes
from clusterkit.methods.fcm.norms import Euclidean, Objective
from clusterkit.methods.fcm.passes import Passes
from clusterkit.methods.fcm.sums import SpanSums, Start
from clusterkit.methods.fcm.updates import update_centres
from clusterkit.options import FcmOptions

_MATLAB_ITERATIONS = 100
_MATLAB_IMPROVEMENT = 1e-5
# Memberships that have not settled by now never will, as with flat clusters of a few rows.
_SAFETY_ITERATIONS = 5000
_SETTLED = 1e-3
# A run is far from settled if a membership moves this much, or moves while the objective falls
# by this share. From a random start on many rows, the first moves are small.
_RESTLESS, _STEEP = 0.05, 0.01
# A centre that moved so far that only this share of the objective is left is measured again.
_CANCELLED = 1e-4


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


def iterate(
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
    while not is_done and len(objectives) < (options.max_iter or _SAFETY_ITERATIONS):
        new, objective = update(passes, old, exponent, norm)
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


def update(
    passes: Passes, old: Start, exponent: float, norm: Euclidean
) -> tuple[Prototypes, Objective]:
    """Both updates. The objective is that of the old memberships with the new centres."""
    about, sums = passes.sums(old, exponent, norm.needs_outer)  # memberships, from the old centres
    centres, spread, kept = update_centres(about, sums.divisors, sums.first, sums.second)
    if kept < _CANCELLED:
        sums = passes.careful_sums(old, exponent, centres, norm.needs_outer)
        centres, spread, _ = update_centres(centres, sums.divisors, sums.first, sums.second)
    return norm.update(centres, spread, sums)
