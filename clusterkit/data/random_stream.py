"""MATLAB's random stream: `rng(seed)` followed by calls of `rand`, `randn` and their kin."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, overload

import numpy as np

from clusterkit.errors import OptionError
from clusterkit.options import whole
from clusterkit.support.arrays import Floats, Ints, chunks

# MATLAB's seed 0 is the Mersenne Twister's own default seed.
_FRESH_START = 5489
DRAWN_SEEDS = "random", "shuffle"
# The length of one axis, or a whole shape.
type Size = int | Sequence[int]
_LAYERS = 256
_TAIL = 3.6541528853610088
_TRIES_AT_ONCE = 1 << 14


class RandomStream:
    """Draws that run on from call to call.

    With no size a call gives one number, and with one a vector. Matrices fill column by column.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._made: np.random.RandomState | None = None
        self._skipped = 0

    @property
    def _twister(self) -> np.random.RandomState:
        """Made, and moved past skipped draws, only when needed, which is often never."""
        self._made = self._made or np.random.RandomState(self.seed or _FRESH_START)
        for part in chunks(self._skipped, 1):
            self._made.random_sample(part.stop - part.start)
        self._skipped = 0
        return self._made

    def __repr__(self) -> str:
        return f"rng({self.seed})"

    @overload
    def rand(self) -> float: ...
    @overload
    def rand(self, size: Size, /, *sizes: int) -> Floats: ...
    def rand(self, *sizes: Any) -> Any:
        """Uniform draws between 0 and 1."""
        return _filled(self._twister.random_sample, sizes)

    @overload
    def randn(self) -> float: ...
    @overload
    def randn(self, size: Size, /, *sizes: int) -> Floats: ...
    def randn(self, *sizes: Any) -> Any:
        """Standard normal draws."""
        return _filled(lambda count: _normals(self._twister, count), sizes)

    @overload
    def randi(self, limits: int | Sequence[int], /) -> int: ...
    @overload
    def randi(self, limits: int | Sequence[int], size: Size, /, *sizes: int) -> Ints: ...
    def randi(self, limits: Any, /, *sizes: Any) -> Any:
        """Whole numbers from 1 to `limits`, or between a pair of limits, both included."""
        ends = [1, *np.ravel(limits).tolist()]
        if len(ends) not in (2, 3):
            raise OptionError(f"randi takes a highest value or [lowest, highest], not {limits!r}")
        low = whole(ends[-2], "randi's lowest value", least=-(2**53))
        high = whole(ends[-1], "randi's highest value", least=low)
        if max(high, high - low) >= 2**53:
            raise OptionError("randi's values, and their range, must be below 2^53")
        values = high - low + 1
        return _filled(lambda count: (values * self.rand(count)).astype(np.int64) + low, sizes)

    def randperm(self, n: int, k: int | None = None) -> Ints:
        """The numbers from 1 to n, or k of them, in random order. Subtract 1 to index with them."""
        n = whole(n, "randperm's n", least=0)
        if k is None:
            return self.rand(n).argsort(kind="stable") + 1
        k = whole(k, "randperm's k", least=0)
        if k > n:
            raise OptionError(f"randperm cannot take {k} different numbers from {n}")
        # Each pair of draws skips to the next number to take (Vitter's method A), and places it.
        chosen, number = np.empty(k, np.int64), 0
        for taken, (skip, place) in enumerate(self.rand(2, k).T.tolist()):
            unreached = 1.0
            while unreached >= 1 - skip:
                unreached *= 1 - (k - taken) / (n - number)
                number += 1
            other = int(place * (taken + 1))
            chosen[taken], chosen[other] = chosen[other], number
        return chosen

    def skip(self, draws: int) -> None:
        self._skipped += draws

    def position(self) -> Any:
        """A bookmark from which `resumed` draws the same numbers, in any process."""
        return self._twister.get_state()

    def bookmark(self) -> Any:
        """`position`, or None if the seed says it all."""
        return self.position() if self._made or self._skipped else None

    @classmethod
    def resumed(cls, position: Any) -> RandomStream:
        stream = cls(0)
        stream._twister.set_state(position)
        return stream

    def aside(self) -> RandomStream:
        """A second stream, fixed by this one's position, for draws that MATLAB does not make."""
        _, words, offset, *_ = self.position()
        return RandomStream((int(words[1]) + int(offset)) % 2**32)


type Seed = (
    int
    | np.integer[Any]
    | Literal["default", "shuffle", "random"]
    | RandomStream
    | np.random.Generator
    | np.random.RandomState
)


def as_stream(seed: Seed | str) -> RandomStream:
    """The stream that a seed stands for. One that is drawn becomes the stream's `seed`."""
    if isinstance(seed, RandomStream):
        return seed
    word = seed.lower() if isinstance(seed, str) else None
    if word in DRAWN_SEEDS:
        return RandomStream(int.from_bytes(os.urandom(4)))
    if hasattr(seed, "bytes"):  # NumPy's generators, told without importing them
        return RandomStream(int.from_bytes(seed.bytes(4)))
    number = 0 if word == "default" else whole(seed, "--seed", least=0)
    if number >= 2**32:
        raise OptionError(f"--seed must be below 2^32, not {number}")
    return RandomStream(number)


def _filled(draw: Callable[[int], Any], sizes: tuple[Any, ...]) -> Any:
    if len(sizes) == 1 and isinstance(sizes[0], Sequence | np.ndarray):
        sizes = tuple(np.ravel(sizes[0]).tolist())
    shape = [whole(size, "a size", least=0) for size in sizes]
    return draw(math.prod(shape)).reshape(shape, order="F") if shape else draw(1).item()


def _normals(twister: np.random.RandomState, count: int) -> Floats:
    """Marsaglia and Tsang's ziggurat (2000), with 256 layers.

    A try takes two words of the Mersenne Twister, as a uniform draw does. Nearly all tries land in
    the core of their layer and are kept, so they are worked out together. The rest are settled one
    by one, with the uniform draws that follow them.
    """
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


@cache
def _edges() -> Floats:
    """The half-widths of layers of equal area, from the peak down. The last holds the tail."""
    area = _TAIL * _density(_TAIL) + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / _density(_TAIL), _TAIL]
    while len(edges) < _LAYERS:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + _density(edges[-1]))))
    return np.array([0.0, *reversed(edges)])


def _density(x: float) -> float:
    return math.exp(-x * x / 2)
