"""Validity indices of a fuzzy partition, and a fit for each count to compare by them."""

from dataclasses import replace

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN
from clusterkit.data.rows import Span
from clusterkit.events import Progress
from clusterkit.methods.fcm.fit import LOWER_EXPONENTS, FcmFit, Run, fit, lowered_warning
from clusterkit.methods.fcm.updates import Prototypes
from clusterkit.methods.run_plan import RunPlan
from clusterkit.options import CRITERIA, DEFAULT_EXPONENT, FcmOptions
from clusterkit.support.arrays import Floats


def indices(data: Dataset, run: Run) -> dict[str, float]:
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
