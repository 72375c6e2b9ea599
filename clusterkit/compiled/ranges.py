"""The first look at the rows, in one pass."""

import numpy as np

from clusterkit.compiled.records import Vector, Words
from clusterkit.compiled.tiles import index


def widen(values: Vector, low: Vector, high: Vector, bits: Words) -> None:
    """Widen `low` and `high` by each run of that many values, and fill in `bits`: the least bit
    pattern of a magnitude above zero, the greatest of any, and the sum of all the patterns."""
    one = index(1)
    least, greatest, total = ~index(0), index(0), index(0)
    for first in range(0, len(values), len(low)):
        for j in range(index(min(len(low), len(values) - first))):
            value = values[index(first) + j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
            pattern = np.float64(value).view(np.uint64)
            # Doubling drops the sign, and taking off one wraps zero round to the top.
            least, greatest = min(least, (pattern << one) - one), max(greatest, pattern << one)
            total += pattern
    bits[0], bits[1], bits[2] = (least + one) >> one, greatest >> one, total


KERNELS = (widen,)
