"""The engine's threads: their errors, Ctrl-C, and BLAS's own setting."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from clusterkit.errors import DataWarning, warn, warnings_kept
from clusterkit.support.arrays import cuts
from clusterkit.support.threads import Threads, one_blas_thread


def blas_threads():
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return min(pool["num_threads"] for pool in pools)


def test_blas_is_held_to_one_thread_until_the_last_of_two_fits_ends():
    ours, theirs = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        ours.__enter__()
        other.submit(theirs.__enter__).result()
        ours.__exit__(None, None, None)
        assert other.submit(blas_threads).result() == 1
        other.submit(theirs.__exit__, None, None, None).result()
        assert blas_threads() == 2


def test_a_worker_thread_holds_blas_too_after_the_main_thread_has_set_it():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        assert other.submit(one_blas_thread()(blas_threads)).result() == 1
        assert blas_threads() == 2


def test_results_come_in_order_even_from_calls_within_calls():
    def powers(base):
        return Threads(3).map(lambda power: base**power, range(4))

    assert Threads(3).map(powers, range(9)) == [[1, x, x * x, x**3] for x in range(9)]


def test_the_first_items_error_is_raised_though_a_later_one_fails_sooner():
    has_failed = threading.Event()

    def fail(item):
        if item == 0:
            has_failed.wait(10)
        has_failed.set()
        raise ValueError(item)

    with pytest.raises(ValueError, match="0"):
        Threads(2).map(fail, range(5))


@pytest.mark.parametrize("is_nested", [False, True])
def test_ctrl_c_stops_the_other_threads_between_blocks(is_nested):
    count = 1 + is_nested
    begun, ended, test_is_over = threading.Barrier(count + 1), threading.Semaphore(0), []

    def endless(item):
        try:
            begun.wait(10)
            any(test_is_over for _ in cuts(1 << 60, 1))
        finally:
            ended.release()

    def work(item):
        if threading.current_thread() is threading.main_thread():
            begun.wait(10)
            raise KeyboardInterrupt
        Threads(3).map(endless, range(count))

    with pytest.raises(KeyboardInterrupt):
        Threads(2).map(work, range(2))
    test_is_over.append(all(ended.acquire(timeout=10) for _ in range(count)))
    assert test_is_over == [True]
    assert Threads(2).map(lambda n: len(list(cuts(n, 1))), range(9)) == list(range(9))


def test_the_caller_keeps_the_warnings_of_its_helpers():
    together = threading.Barrier(2)

    def work(text):
        together.wait(10)
        warn(DataWarning(text))

    with pytest.warns(DataWarning), warnings_kept() as kept:
        Threads(2).map(work, "ab")
    assert sorted(kept) == ["a", "b"]


def test_work_is_done_with_no_room_for_a_thread(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert Threads(17).map(abs, [-1, -2, 3]) == [1, 2, 3]
