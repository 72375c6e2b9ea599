"""Dask: the same two workers, start and iterations as dask-ml."""

import dask.array as da
import distributed
import numpy as np
from dask_ml.cluster import KMeans

import clusterkit as ck
from benchmarks.datasets import mixture, start_for
from benchmarks.timing import heading, row, timed, times
from clusterkit.data.dask_rows import Shards

ITERATIONS = 30


def run() -> None:
    columns = "Data, k, partitions", "Ours (s)", "dask-ml", "ms an iteration", "Bytes an iteration"
    heading(f"Two Dask workers, {ITERATIONS} iterations", *columns)
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster,
        distributed.Client(cluster),
    ):
        for n, p, k, parts in (
            (1_000_000, 8, 16, 4),
            (4_000_000, 16, 32, 8),
            (4_000_000, 16, 32, 32),
        ):
            here = mixture(n, p, k)
            X, start = da.from_array(here, (n // parts, p)).persist(), start_for(here, k)
            distributed.wait(X)

            def ours(iterations: int, X=X, start=start) -> tuple[ck.KMeansResult, int]:
                before = Shards.traffic
                result = ck.kmeans(X, start=start, max_iter=iterations)
                distributed.wait(result.IDX.persist())
                return result, Shards.traffic - before

            ours(ITERATIONS)
            once, (_, fixed) = timed(lambda: ours(1), budget=3)
            seconds, (result, traffic) = timed(lambda: ours(ITERATIONS), budget=6)
            model = KMeans(k, init=start, max_iter=ITERATIONS, tol=0)
            peer = timed(
                lambda model=model, X=X: distributed.wait(model.fit(X).labels_.persist()), budget=6
            )[0]
            assert np.allclose(result.C, model.cluster_centers_, atol=1e-6)
            later = result.iterations - 1
            per_iteration = (
                f"{1000 * (seconds - once) / later:.0f}",
                f"{(traffic - fixed) // later:,}",
            )
            row(f"{n:,} x {p}, {k}, {parts}", seconds, times(peer / seconds), *per_iteration)
