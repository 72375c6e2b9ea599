"""The engine's threads, and keeping BLAS's own out of their way."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")


@lru_cache(maxsize=2)
def _pool(count: int) -> "ThreadPoolExecutor":
    """Kept from call to call, since starting a thread takes as long as a small job."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(count, "clusterkit")


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


class Threads(NamedTuple):
    """Runs calls side by side."""

    most: int

    def map(self, function: Callable[..., T], items: Sequence[Any], *args: Any) -> list[T]:
        if len(items) < 2 or self.most == 1:
            return [function(item, *args) for item in items]
        pool = _pool(self.most)
        if len(items) > self.most:
            return list(pool.map(lambda item: function(item, *args), items))
        # With an item each, this thread takes the first, and any that no other has begun by then.
        others = [(item, pool.submit(function, item, *args)) for item in items[1:]]
        return [
            function(items[0], *args),
            *(function(item, *args) if call.cancel() else call.result() for item, call in others),
        ]


class _BlasLimit:
    """The count of users lets calls from several threads overlap."""

    lock = threading.Lock()
    users = 0
    before: ClassVar[dict[Any, int]] = {}


@cache
def _blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _BlasLimit.lock:
        for library in () if _BlasLimit.users else _blas_libraries():
            _BlasLimit.before[library] = library.get_num_threads()
            library.set_num_threads(1)
        _BlasLimit.users += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.users -= 1
            for library in () if _BlasLimit.users else _blas_libraries():
                library.set_num_threads(_BlasLimit.before[library])
