"""A module of kernels that is quick to compile."""

import numpy as np

from clusterkit.native.signatures import Out, Vector


def widen(values: Vector, low: Out[Vector], high: Out[Vector]) -> None:
    for value in values:
        low[0], high[0] = min(low[0], value), max(high[0], value)


KERNELS = (widen,)


def self_test(kernels):
    low, high = np.zeros(1), np.zeros(1)
    kernels.widen(np.array([1.0, -1.0]), low, high)
    return low == -high == -1
