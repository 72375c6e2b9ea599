"""The machine, the versions, and how near the main passes come to the machine's limits."""

import platform
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import numpy as np
import psutil
from threadpoolctl import threadpool_info

import clusterkit as ck
from benchmarks import datasets
from benchmarks.timing import heading, row, timed
from clusterkit.events import Iteration, Reassigned
from clusterkit.options import thread_count

_PACKAGES = "numpy numba llvmlite pandas pyarrow scikit-learn scikit-learn-intelex faiss-cpu"
_PACKAGES += " fuzzy-c-means scikit-fuzzy dask-ml"


def _pass_seconds(method, X, k, event_kind) -> float:
    """The median time from one iteration to the next."""
    stamps = []

    def listen(event) -> None:
        if isinstance(event, event_kind):
            stamps.append(time.perf_counter())

    method(X, start=datasets.start_for(X, k), max_iter=9, display=listen)
    return float(np.median(np.diff(stamps)))


def run() -> None:
    threads = thread_count(None)
    versions = {
        dist.name.lower().replace("_", "-"): dist.version for dist in metadata.distributions()
    }
    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    print(
        f"{platform.machine()}, {threads} threads, {psutil.virtual_memory().total / 2**30:.0f} GiB,"
    )
    print(f"Python {platform.python_version()}, BLAS kernels {', '.join(kernels)};")
    print(", ".join(f"{name} {versions[name]}" for name in _PACKAGES.split() if name in versions))
    large = np.ones((threads, 80_000_000 // threads))
    with ThreadPoolExecutor(threads) as pool:
        bandwidth = large.nbytes / timed(lambda: list(pool.map(np.max, large)))[0] / 1e9
    peaks = {}
    for dtype in (np.float32, np.float64):
        square = np.ones((3000, 3000), dtype)
        peaks[dtype] = 2 * 3000**3 / timed(lambda square=square: square @ square)[0] / 1e9
    print(
        f"\nStreaming read {bandwidth:.0f} GB/s; matrix product {peaks[np.float32]:.0f} GFlop/s in "
        f"float32 and {peaks[np.float64]:.0f} in float64."
    )
    heading(
        "One pass against the machine",
        "Pass, on uniform noise",
        "ms",
        "Of bandwidth",
        "Of arithmetic",
    )
    for method, n, p, k in (
        (ck.kmeans, 1_000_000, 50, 8),
        (ck.kmeans, 200_000, 50, 256),
        (ck.fcm, 4_000_000, 3, 8),
        (ck.fcm, 100_000, 128, 32),
    ):
        X, is_hard = np.random.default_rng(0).random((n, p)), method is ck.kmeans
        seconds = _pass_seconds(method, X, k, Reassigned if is_hard else Iteration)
        # Counted as a matrix product would be: one for distances, and in FCM one more for sums.
        rate = n * p * k * (2 if is_hard else 4) / seconds / 1e9
        shares = (
            X.nbytes / seconds / 1e9 / bandwidth,
            rate / peaks[np.float32 if is_hard else np.float64],
        )
        row(
            f"{method.__name__} {n:,} x {p}, {k}",
            1000 * seconds,
            *(f"{share:.0%}" for share in shares),
        )
