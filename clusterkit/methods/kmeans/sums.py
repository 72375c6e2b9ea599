"""Cluster sums without rounding error.

Each value is cut into limbs on a fixed grid of powers of two, so coarse that the limbs of all the
rows add up exactly in a double (Rump, Ogita and Oishi's extraction). Sums can then be updated from
the moved rows alone, in any order, on any number of threads or machines, and never drift.
"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from clusterkit.data.statistics import Extent
from clusterkit.support.arrays import CACHE_CELLS, Floats, Ints, chunks


@dataclass(frozen=True)
class SumGrid:
    # Adding and taking off a splitter rounds a value to that limb's grid; coarsest first.
    splitters: Floats
    # Weights are summed as one more column, in this unit, which keeps them on the same grid.
    unit_mass: float

    @classmethod
    def covering(cls, found: Extent, n: int) -> SumGrid:
        largest = found.largest or 1.0
        top = math.frexp(largest)[1] + math.frexp(found.heaviest)[1]
        digits = found.digits if found.lightest == found.heaviest == 1 else 53
        finest = math.frexp(min(found.finest, largest))[1] + math.frexp(found.lightest)[1]
        bottom = finest - digits - 2
        bits = min(50, 52 - n.bit_length())
        units = range(top - bits, max(bottom, -1074) - bits, -bits)
        splitters = [math.ldexp(1.5, max(unit, -1074) + 52) for unit in units]
        return cls(np.array(splitters), math.ldexp(0.5, math.frexp(largest)[1]))

    @classmethod
    def absent(cls) -> SumGrid:
        """For work that needs labels but no sums."""
        return cls(np.empty(0), 1.0)

    def zeros(self, k: int, p: int) -> Floats:
        """Sums for k clusters, and for a last one that holds the rows not yet assigned."""
        return np.zeros((k + 1, len(self.splitters), p + 1))

    def limbs(self, X: Floats, weights: Floats | None) -> Floats:
        """(n, limbs * (p + 1)): what each row adds to its cluster's sums."""
        rest = np.empty((len(X), X.shape[1] + 1))
        rest[:, :-1], rest[:, -1] = X, self.unit_mass
        if weights is not None:
            rest *= weights[:, None]
        limbs = np.empty((len(X), len(self.splitters), rest.shape[1]))
        for limb, splitter in enumerate(self.splitters.tolist()):
            limbs[:, limb] = piece = (rest + splitter) - splitter
            rest -= piece
        return limbs.reshape(len(X), -1)

    @staticmethod
    def move(sums: Floats, limbs: Floats, old: Ints, new: Ints) -> None:
        """Carry rows' limbs from their old clusters to their new ones."""
        flat = sums.reshape(len(sums), -1)
        if len(sums) <= 64:
            clusters = np.arange(len(sums))[:, None]
            flat += np.subtract(clusters == new, clusters == old, dtype=np.float64) @ limbs
        else:
            width = flat.shape[1]
            for labels, signed in ((new, limbs), (old, -limbs)):
                cells = labels.astype(np.intp)[:, None] * width + np.arange(width)
                np.add.at(flat.reshape(-1), cells.ravel(), signed.ravel())

    def read(self, parts: list[Floats]) -> tuple[Floats, Floats]:
        """Each cluster's sum of rows (k, p) and mass (k,), from every span's sums."""
        if parts[0].size <= CACHE_CELLS:
            total = _total(parts, slice(-1))
        else:
            total = np.empty((len(parts[0]) - 1, parts[0].shape[2]))
            for some in chunks(len(total), parts[0][0].size):
                total[some] = _total(parts, some)
        return total[:, :-1], total[:, -1] / self.unit_mass


def _total(parts: list[Floats], clusters: slice) -> Floats:
    """The spans add up exactly, and then the limbs from the finest."""
    sums = reduce(np.add, [part[clusters] for part in parts])
    return np.asarray(np.add.reduce(sums[:, ::-1], axis=1))
