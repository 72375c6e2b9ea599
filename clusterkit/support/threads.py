"""The engine's threads, and keeping BLAS's own out of their way."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


@lru_cache(maxsize=2)
def _pool(count: int) -> ThreadPoolExecutor:
    """Kept from call to call, since starting a thread takes as long as a small job.

    The caller's thread is one of the `count`.
    """
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(count - 1, "clusterkit")


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


class Threads(NamedTuple):
    """Runs calls side by side."""

    most: int

    def map[T](self, function: Callable[..., T], items: Sequence[Any], *args: Any) -> list[T]:
        if len(items) < 2 or self.most == 1:
            return [function(item, *args) for item in items]
        share = _Share(function, items, args)
        try:
            for _ in range(min(self.most, len(items)) - 1):
                # A helper gets the caller's context, which says what becomes of warnings.
                # With no room for another thread, those that there are do all the work.
                with suppress(RuntimeError):
                    _pool(self.most).submit(copy_context().run, share.help)
            return share.results()
        except BaseException:
            share.stop()
            raise


class _Stopped(BaseException):
    """Ends a helper's call, as KeyboardInterrupt has ended the main thread's."""


_helping: ContextVar[_Share | None] = ContextVar("helping", default=None)


def stop_if_asked() -> None:
    """Ctrl-C reaches the main thread alone, so long work calls this between its blocks."""
    if (share := _helping.get()) and share.is_stopped:
        raise _Stopped


class _Share:
    """Calls that are begun in order, each by whichever thread is free, the caller's among them."""

    def __init__(self, function: Callable[..., Any], items: Sequence[Any], args: Any) -> None:
        self._calls = deque(enumerate(partial(function, item, *args) for item in items))
        self._results: list[Any] = [None] * len(items)
        self._errors: dict[int, BaseException] = {}
        self._helpers, self.is_stopped = 0, False
        self._changed = threading.Condition(threading.Lock())

    def _work(self, caught: type[BaseException]) -> None:
        while not self._errors:
            try:
                place, call = self._calls.popleft()
            except IndexError:
                return
            try:
                stop_if_asked()
                self._results[place] = call()
            except caught as error:
                self._errors[place] = error

    def help(self) -> None:
        _helping.set(self)
        try:
            with self._changed:
                self._helpers += 1
            self._work(BaseException)
        finally:
            with self._changed:
                self._helpers -= 1
                self._changed.notify()

    def results(self) -> list[Any]:
        """Or the error of the first item that has one, whichever thread met it first."""
        self._work(Exception)
        with self._changed:
            while self._helpers:
                self._changed.wait(0.1)  # on Windows, Ctrl-C cannot end a wait
                stop_if_asked()
        results, self._results = self._results, []
        if self._errors:
            self._calls.clear()
            raise self._errors[min(self._errors)]
        return results

    def stop(self) -> None:
        self.is_stopped = True
        self._calls.clear()


class _SharedLimit:
    """On the libraries with one setting for the process. It lasts until its last user leaves."""

    lock = threading.Lock()
    users = 0
    before: ClassVar[dict[Any, int]] = {}


@cache
def _blas_libraries(per_thread: bool) -> list[Any]:
    """Those that have a setting for each thread, or the others."""
    return [
        library
        for library in _controllers()
        if per_thread
        == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


@cache
def _controllers() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: dict[Any, int]) -> dict[Any, int]:
    """Returns the counts as they were."""
    before = {library: library.get_num_threads() for library in counts}
    for library, count in counts.items():
        # threadpoolctl lets the first thread that sets OpenBLAS own it, and ignores the others.
        disown = getattr(library, "clear_controlling_thread", lambda force: None)
        disown(force=True)
        library.set_num_threads(count)
        disown(force=True)
    return before


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _SharedLimit.lock:
        own = _set_threads(dict.fromkeys(_blas_libraries(per_thread=True), 1))
        if not _SharedLimit.users:
            _SharedLimit.before = _set_threads(dict.fromkeys(_blas_libraries(per_thread=False), 1))
        _SharedLimit.users += 1
    try:
        yield
    finally:
        with _SharedLimit.lock:
            _SharedLimit.users -= 1
            _set_threads(own if _SharedLimit.users else own | _SharedLimit.before)
