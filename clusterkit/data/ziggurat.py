"""MATLAB's normal draws: Marsaglia and Tsang's ziggurat (2000), with 256 layers.

A try takes two words of the Mersenne Twister, as a uniform draw does. Nearly all tries land in the
core of their layer and are kept, so they are worked out together. The rest are settled one by one,
with the uniform draws that follow them.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from clusterkit.support.arrays import Floats

_LAYERS = 256
_TAIL = 3.6541528853610088
_TRIES_AT_ONCE = 1 << 14


def _density(x: float) -> float:
    return math.exp(-x * x / 2)


@cache
def _edges() -> Floats:
    """The half-widths of layers of equal area, from the peak down. The last holds the tail."""
    area = _TAIL * _density(_TAIL) + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / _density(_TAIL), _TAIL]
    while len(edges) < _LAYERS:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + _density(edges[-1]))))
    return np.array([0.0, *reversed(edges)])


def normals(twister: np.random.RandomState, count: int) -> Floats:
    draws, done = np.empty(count), 0
    while done < count:
        # A draw takes a try at least, so no word is taken that MATLAB would have left.
        kept = _try(twister, min(count - done, _TRIES_AT_ONCE))
        draws[done : done + len(kept)] = kept
        done += len(kept)
    return draws


def _try(twister: np.random.RandomState, tries: int) -> Floats:
    first, second = twister.randint(2**32, size=(tries, 2), dtype=np.uint32).T
    edges, layers = _edges(), (second >> 24).astype(np.intp)
    draws: Floats = (((first >> 3) * 2.0**24 + (second & 0xFFFFFF)) / 2**52 - 1) * edges[1:][layers]
    is_kept = np.abs(draws) <= edges[layers]
    last_used = -1

    def uniform() -> float:
        nonlocal last_used
        last_used += 1
        if last_used >= tries:
            return twister.random_sample()
        is_kept[last_used] = False
        return (int(first[last_used]) // 32 * 2**26 + int(second[last_used]) // 64) / 2**53

    for place in np.flatnonzero(~is_kept).tolist():
        if place <= last_used:
            continue
        last_used, layer, draw = place, layers.item(place), draws.item(place)
        if layer == _LAYERS - 1:
            draws[place], is_kept[place] = math.copysign(_in_tail(uniform), draw), True
        else:
            top, bottom = _density(edges.item(layer)), _density(edges.item(layer + 1))
            is_kept[place] = bottom + uniform() * (top - bottom) < _density(draw)
    return draws.compress(is_kept)


def _in_tail(uniform: Callable[[], float]) -> float:
    while True:
        beyond = -math.log(uniform()) / _TAIL
        if -2 * math.log(uniform()) > beyond * beyond:
            return _TAIL + beyond
