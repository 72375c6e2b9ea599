"""MATLAB's global stream, which serves every call that is given no seed.

It lives above the engine, so nothing draws from it but the public calls that ask for it.
"""

import copy
from collections.abc import Sequence
from typing import Any, Literal, overload

from clusterkit import options
from clusterkit.data.random_stream import RandomStream, Seed, Size, as_stream
from clusterkit.support.arrays import Floats, Ints

# Until a function below is called there is none, and each fit starts afresh from seed 0.
_default: RandomStream | None = None


def stream_for(seed: Seed | None) -> RandomStream:
    return (_default or RandomStream(0)) if seed is None else as_stream(seed)


def _started() -> RandomStream:
    return _default or rng(0)


def rng(seed: Seed | None = None, generator: Literal["twister"] = "twister") -> RandomStream:
    """Restart the stream from which later calls with no seed run on, and return it.

    "default" is 0, and "shuffle" draws a seed, which the stream holds as `seed`. As in MATLAB,
    `saved = rng()` notes the stream's position, and `rng(saved)` goes back to it.
    """
    global _default
    options.choice(generator, ("twister",), "rng's generator")
    if seed is None:
        return copy.deepcopy(_started())
    _default = copy.deepcopy(as_stream(seed))
    return _default


@overload
def rand() -> float: ...
@overload
def rand(size: Size, /, *sizes: int) -> Floats: ...
def rand(*sizes: Any) -> Any:
    """MATLAB's uniform draws. `rand(n)` is a vector, where MATLAB's is n by n."""
    return _started().rand(*sizes)


@overload
def randn() -> float: ...
@overload
def randn(size: Size, /, *sizes: int) -> Floats: ...
def randn(*sizes: Any) -> Any:
    """MATLAB's standard normal draws, in the shapes of `rand`."""
    return _started().randn(*sizes)


@overload
def randi(limits: int | Sequence[int], /) -> int: ...
@overload
def randi(limits: int | Sequence[int], size: Size, /, *sizes: int) -> Ints: ...
def randi(limits: Any, /, *sizes: Any) -> Any:
    """MATLAB's whole numbers from 1 to `limits`, or between a pair, in the shapes of `rand`."""
    return _started().randi(limits, *sizes)


def randperm(n: int, k: int | None = None) -> Ints:
    """MATLAB's random order of the numbers from 1 to n, or of k of them."""
    return _started().randperm(n, k)
