"""Rows on Dask workers.

Each partition is a `Shard`, which keeps its rows and every group's item beside them. Calls change
those items in place, which Dask knows nothing of. So the caller keeps a log of such calls, and a
shard that turns out to be behind (its worker died, and Dask read the rows again elsewhere) is sent
the whole log to catch up. The calls are deterministic, so it ends in the same state.
"""

import asyncio
import itertools
import pickle
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
from dask.delayed import delayed
from numpy.typing import NDArray

from clusterkit import places
from clusterkit.data.rows import Keep, LocalRows, PerSpan, Rewrite, Rows, Span, copy_rows, with_gaps
from clusterkit.errors import FitError
from clusterkit.support.arrays import Flags, Floats, Ints
from clusterkit.support.memory import Workspace
from clusterkit.support.threads import Threads, one_blas_thread

type ShardRows = tuple[Floats, Floats | None]  # one partition's rows and weights
_SPANS = 0  # the group that every shard starts with
# Long enough for a worker that died to be started again.
_GRACE_SECONDS = 20.0
_POLL_SECONDS = 1.0
# Clients that have had a worker during this job. A cluster that scales up from none is waited for.
_staffed: weakref.WeakSet[Any] = weakref.WeakSet()


class DaskRows(Rows):
    place = places.DASK
    spans: DaskPerSpan[Span]

    def __init__(
        self, shards: Shards, p: int, weighted: bool, group: int = _SPANS, n: int | None = None
    ) -> None:
        self.shards, self.p, self.weighted = shards, p, weighted
        self.n = sum(shards.counts) if n is None else n
        self.spans = DaskPerSpan(shards, group, is_stateless=True)

    def rewritten(self, rewrite: Rewrite, keep: Keep | None = None) -> DaskRows:
        shards, new = self.shards, next(self.shards.group_numbers)
        counts = shards.send(_rewrite, self.spans.number, new, rewrite, keep, logged=True)
        firsts = dict(zip(shards.firsts, [0, *itertools.accumulate(counts)], strict=False))
        shards.send(_renumber, new, firsts, logged=True)
        return DaskRows(shards, self.p, self.weighted, new, sum(counts))

    def first_kept(self, count: int) -> Ints:
        places = self.shards.send(_first_kept, self.spans.number, count, logged=False)
        return np.concatenate(places)[:count]

    def detached(self) -> DaskRows:
        """The same rows without this fit's shards, so that workers can let go of its state."""
        shards = self.shards
        return DaskRows(Shards(shards.client, shards.blocks, shards.counts), self.p, self.weighted)

    def gather(self, pieces: PerSpan[Ints]) -> Any:
        assert isinstance(pieces, DaskPerSpan)
        shards = self.shards
        # With the log in hand, Dask can work these out again even after the fit is over.
        where = tuple(shards.log), self.spans.number, pieces.number
        futures = _on_each(shards.client, _piece, shards.futures, *where)
        return self._joined(futures, np.empty(0, np.int64))

    def tabulate(self, function: Callable[[Floats], NDArray[Any]], width: int = 1) -> Any:
        pieces = [delayed(_tabulated)(block, function, width) for block in self.shards.blocks]
        return self._joined(pieces, function(np.full((1, self.p), np.nan))[:0])

    def _joined(self, pieces: list[Any], like: NDArray[Any]) -> Any:
        import dask.array

        shapes = [(count, *like.shape[1:]) for count in self.shards.counts]
        return dask.array.concatenate(
            [
                dask.array.from_delayed(piece, shape, meta=like)
                for piece, shape in zip(pieces, shapes, strict=True)
            ]
        )


class DaskPerSpan[Item](PerSpan[Item]):
    def __init__(self, shards: Shards, number: int, is_stateless: bool) -> None:
        self.shards, self.number, self._is_stateless = shards, number, is_stateless
        if number != _SPANS:
            weakref.finalize(self, shards.unwanted.append, number)

    def map[T](self, function: Callable[..., T], *args: Any) -> list[T]:
        return self.shards.send(_call, self.number, function, args, logged=not self._is_stateless)

    def one[T](self, index: int, function: Callable[..., T], *args: Any) -> T:
        result: T = self.shards.send(_call, self.number, function, args, logged=False, only=index)[
            0
        ]
        return result

    def spawn[T](self, function: Callable[..., T], *args: Any) -> DaskPerSpan[T]:
        new = next(self.shards.group_numbers)
        is_stateless = all(self.shards.send(_spawn, self.number, new, function, args, logged=True))
        return DaskPerSpan(self.shards, new, is_stateless)


class Shards:
    """The caller's side of all the shards."""

    # Bytes of calls and replies, in this process, for whoever wants to measure them.
    traffic = 0

    def __init__(self, client: Any, blocks: Sequence[Any], counts: Sequence[int]) -> None:
        self.client, self.blocks, self.counts = client, blocks, counts
        self.firsts = [0, *itertools.accumulate(counts)][:-1]
        self.log: list[bytes] = []
        self.group_numbers = itertools.count(_SPANS + 1)
        self.unwanted: list[int] = []
        self._sent = 0

    @cached_property
    def futures(self) -> list[Any]:
        return list(self.client.map(Shard, self.blocks, self.firsts, pure=False))

    def send(
        self, function: Callable[..., Any], *args: Any, logged: bool, only: int | None = None
    ) -> list[Any]:
        while self.unwanted and only is None:
            self.log.append(pickle.dumps((_dismiss, (self.unwanted.pop(),))))
        call = cloudpickle.dumps((function, args))
        if logged:
            self.log.append(call)
        query = None if logged else call
        futures = self.futures if only is None else [self.futures[only]]
        replies = self._exchange(futures, self._sent, query)
        if behind := [place for place, reply in enumerate(replies) if reply is None]:
            for place, reply in zip(
                behind, self._exchange([futures[i] for i in behind], 0, query), strict=True
            ):
                replies[place] = reply
        self._sent = len(self.log)
        return [pickle.loads(reply) for reply in replies]

    def _exchange(self, futures: list[Any], start: int, query: bytes | None) -> list[Any]:
        log = tuple(self.log[start:])
        tasks = _on_each(self.client, _serve, futures, start, log, query)
        replies = in_order(self.client, tasks)
        Shards.traffic += len(futures) * sum(map(len, (*log, query or b""))) + sum(
            len(reply or b"") for reply in replies
        )
        return replies


def _on_each(client: Any, function: Callable[..., Any], shards: list[Any], *args: Any) -> list[Any]:
    # Not as keywords: Dask would store a large one under its bare name, where the next would clash.
    return list(client.map(function, shards, *([arg] * len(shards) for arg in args), pure=False))


class Shard:
    def __init__(self, block: ShardRows, first: int) -> None:
        self.block, self.first = block, first
        X, weights = block
        self.items: dict[int, Any] = {_SPANS: Span(X, weights, first, max(1, len(X)), Workspace())}
        self.kept: dict[int, Flags] = {}
        self.calls_done = 0
        self.last_reply = b""
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[ShardRows, int]]:
        """A copy starts afresh, and catches up from the log."""
        return Shard, (self.block, self.first)

    def __sizeof__(self) -> int:
        """Tells Dask to bring tasks here, rather than move the shard to them."""
        return self.block[0].nbytes

    def run(self, call: bytes) -> bytes:
        function, args = pickle.loads(call)
        with one_blas_thread():
            return pickle.dumps(function(self, *args))


def _serve(shard: Shard, start: int, log: tuple[bytes, ...], query: bytes | None) -> bytes | None:
    """Make the logged calls from number `start` that are still to do, then the unlogged `query`.
    Returns the last reply, or None if earlier calls are missing."""
    with shard.lock:
        if shard.calls_done < start:
            return None
        for call in log[shard.calls_done - start :]:
            shard.last_reply = shard.run(call)
            shard.calls_done += 1
        return shard.run(query) if query else shard.last_reply


def _call[T](shard: Shard, group: int, function: Callable[..., T], args: tuple[Any, ...]) -> T:
    return function(shard.items[group], *args)


def _spawn(
    shard: Shard, group: int, new: int, function: Callable[..., Any], args: tuple[Any, ...]
) -> bool:
    shard.items[new] = _call(shard, group, function, args)
    return getattr(shard.items[new], "is_stateless", False)


def _dismiss(shard: Shard, group: int) -> None:
    shard.items.pop(group, None)


def _rewrite(shard: Shard, group: int, new: int, rewrite: Rewrite, keep: Keep | None) -> int:
    span = shard.items[group]
    kept = keep(span) if keep else None
    n, space = span.n if kept is None else int(kept.sum()), span.workspace
    weights = None if span.weights is None else space.empty((n,))
    shard.items[new] = Span(space.empty((n, span.p)), weights, span.first, max(1, n), space)
    copy_rows(span, rewrite, kept, shard.items[new])
    if kept is not None or group in shard.kept:
        shard.kept[new] = shard.kept[group] if kept is None else kept
    return n


def _renumber(shard: Shard, group: int, firsts: dict[int, int]) -> None:
    shard.items[group].first = firsts[shard.first]


def _first_kept(shard: Shard, group: int, count: int) -> Ints:
    return np.flatnonzero(shard.kept[group])[:count] + shard.first


def _piece(shard: Shard, log: tuple[bytes, ...], rows: int, group: int) -> Any:
    _serve(shard, 0, log, None)
    return with_gaps(shard.items[group].astype(np.int64), shard.kept.get(rows), 0, Workspace())


def _tabulated(block: ShardRows, function: Callable[[Floats], NDArray[Any]], width: int) -> Any:
    return LocalRows(block[0], None, Threads(1), Workspace()).tabulate(function, width)


def check_cluster(client: Any) -> None:
    """Begin a job. Code sent to another Python can crash it, with no word of why."""
    found = client.get_versions(packages=["clusterkit"])
    (_staffed.add if found["workers"] else _staffed.discard)(client)
    others = {"the Dask scheduler": found["scheduler"]}
    others |= {f"the Dask worker at {at}": versions for at, versions in found["workers"].items()}
    ours = _releases(found["client"])
    for who, versions in others.items():
        for name, release in _releases(versions).items():
            if release != ours.get(name, release):
                raise FitError(
                    f"{who} has {name} {release}, but this process has {ours[name]}; "
                    "install the same on both"
                )


def _releases(versions: Any) -> dict[str, str]:
    packages = versions["packages"]
    releases = {"Python": ".".join(packages["python"].split(".")[:2])}
    # Code that is on the path without being installed has no version to compare.
    return releases | ({"clusterkit": own} if (own := packages.get("clusterkit")) else {})


def in_order(client: Any, tasks: list[Any]) -> list[Any]:
    """The tasks' results. If several fail, the error is the first task's, not the quickest's."""
    results: list[Any] = client.sync(_while_staffed, client, tasks)
    _staffed.add(client)
    return results


async def _gather(client: Any, tasks: list[Any]) -> list[Any]:
    try:
        return list(await client.gather(tasks, asynchronous=True))
    except Exception:
        return [await client.gather(task, asynchronous=True) for task in tasks]


async def _while_staffed(client: Any, tasks: list[Any]) -> list[Any]:
    """Dask itself would wait for ever for a new worker."""
    gathering, last_seen = asyncio.ensure_future(_gather(client, tasks)), time.monotonic()
    try:
        while not (await asyncio.wait([gathering], timeout=_POLL_SECONDS))[0]:
            if await client.nthreads(asynchronous=True):
                _staffed.add(client)
                last_seen = time.monotonic()
            elif client not in _staffed:
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > _GRACE_SECONDS:
                raise FitError(
                    f"the Dask cluster lost its last worker, and had no other within "
                    f"{_GRACE_SECONDS:g} seconds; see the workers' logs"
                )
        return gathering.result()
    finally:
        gathering.cancel()
