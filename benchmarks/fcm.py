"""FCM from the same random memberships, for 20 iterations. Our time includes drawing them and U."""

import numpy as np

import clusterkit as ck
from benchmarks import peers
from benchmarks.datasets import mixture
from benchmarks.timing import heading, row, summary, timed, times
from clusterkit.data.random_stream import RandomStream
from clusterkit.support.arrays import Floats

SHAPES = [
    (1_000_000, 3, 8),
    (200_000, 16, 16),
    (50_000, 128, 32),
    (400_000, 6, 5),
    (100_000, 40, 12),
]
ITERATIONS = 20


def matlab_start(c: int, n: int) -> Floats:
    U = RandomStream(0).rand(c, n)
    return U / U.sum(axis=0)


def fit(X: Floats, c: int, iterations: int = ITERATIONS, **options) -> tuple:
    return tuple(ck.fcm(X, c, start="random", max_iter=iterations, min_improvement=0, **options))


def run() -> None:
    for m in (2, 1.7):
        columns = "Data, c", "Ours (s)", "fuzzy-c-means", "scikit-fuzzy", "Objectives differ by"
        heading(f"FCM at exponent {m}", *columns)
        ratios = []
        for n, p, c in SHAPES:
            X, U = mixture(n, p, c), matlab_start(c, n)
            fit(X, c, 1)
            ours, (centres, _, objectives) = timed(lambda X=X, c=c, m=m: fit(X, c, exponent=m))
            first, model = peers.fuzzy_c_means("FCM", X, U, m, ITERATIONS)
            second, objective = peers.scikit_fuzzy(X, U, m, ITERATIONS)
            difference = abs(objectives[-1] / objective - 1)
            assert difference < 1e-9
            assert np.allclose(centres, model.centers, atol=1e-6)
            ratios.append(min(first, second) / ours)
            row(
                f"{n:,} x {p}, {c}",
                ours,
                times(first / ours),
                times(second / ours),
                f"{difference:.0e}",
            )
        summary("Against the faster peer", ratios)
    X = mixture(5000, 3, 4)
    theirs = peers.fuzzy_c_means("GK", X, matlab_start(4, len(X)), 2, ITERATIONS)[1].u.T
    difference = abs(fit(X, 4, distance="mahalanobis")[1] - theirs).max()
    assert difference < 1e-3
    print(f"\nGustafson-Kessel memberships differ from fuzzy-c-means' by at most {difference:.0e}.")
