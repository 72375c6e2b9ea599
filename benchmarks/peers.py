"""The peers, each with its subsampling and early stops off. Times leave out any conversion."""

import importlib.util
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import fcmeans
import numpy as np
import skfuzzy
from sklearn.cluster import KMeans

from benchmarks import superkmeans_apart
from benchmarks.timing import timed
from clusterkit.support.arrays import Floats


def scikit_learn(X: Floats, start: Floats, iterations: int, **fit: Any) -> tuple[float, Any]:
    """The seconds and model of its better algorithm."""

    def run(algorithm: str) -> tuple[float, Any]:
        settings = {"n_init": 1, "max_iter": iterations, "tol": 0, "algorithm": algorithm}
        return timed(lambda: KMeans(len(start), init=start, **settings).fit(X, **fit))

    return min(run("lloyd"), run("elkan"), key=lambda outcome: outcome[0])


def faiss_seconds(X: Floats, start: Floats, iterations: int, spherical: bool = False) -> float:
    singles, (k, p) = np.ascontiguousarray(X, np.float32), start.shape
    settings = {"niter": iterations, "spherical": spherical, "min_points_per_centroid": 1}
    model = faiss.Kmeans(p, k, max_points_per_centroid=len(X), **settings)
    return timed(lambda: model.train(singles, init_centroids=start.astype(np.float32)))[0]


def superkmeans_settings(X: Floats, iterations: int) -> dict[str, Any]:
    settings = {"hierarchical": False, "iters": iterations, "early_termination": False}
    return settings | {"sampling_fraction": 1.0, "max_points_per_cluster": len(X)}


def other_kmeans(X: Floats, start: Floats, iterations: int) -> dict[str, float]:
    """faiss and SuperKMeans work in float32, and SuperKMeans draws its own start."""
    k, seconds = len(start), {"faiss": faiss_seconds(X, start, iterations)}
    if superkmeans_apart.python():
        settings = superkmeans_settings(X, iterations)
        seconds["SuperKMeans"] = superkmeans_apart.train(X, k, **settings)[0]
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.cluster import KMeans as IntelKMeans

        model = IntelKMeans(k, init=start, n_init=1, max_iter=iterations, tol=0)
        seconds["intelex"] = timed(lambda: model.fit(X))[0]
    return seconds


def fuzzy_c_means(kind: str, X: Floats, U: Floats, m: float, iterations: int) -> tuple[float, Any]:
    """Its FCM, GK or GG from the memberships U (c, n). Its GG, like ours, runs GK first."""

    def from_start(name: str) -> type:
        class FromStart(getattr(fcmeans, name)):
            def _init_u(self, X: Floats) -> None:
                self.u = fit("GK").u if name == "GG" else U.T.copy()

        return FromStart

    def fit(name: str) -> Any:
        model = classes[name](n_clusters=len(U), m=m, max_iter=iterations, error=1e-9)
        model.fit(X)
        return model

    classes = {name: from_start(name) for name in (kind, "GK")}
    return timed(lambda: fit(kind))


def scikit_fuzzy(X: Floats, U: Floats, m: float, iterations: int) -> tuple[float, float]:
    """Its seconds and last objective."""
    seconds, outputs = timed(lambda: skfuzzy.cmeans(X.T, len(U), m, 0, iterations, init=U))
    return seconds, outputs[4][-1]


def _in_another_language(
    program: str, X: Floats, start: Floats, script: Callable[[Path], list[str]]
) -> float | None:
    """The seconds that a script prints last; None if the program or its package is missing."""
    if not shutil.which(program):
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows")
        np.vstack([start, X]).astype(np.float64).T.tofile(path)
        done = subprocess.run([program, *script(path)], capture_output=True, text=True)
    return None if done.returncode else float(done.stdout.split()[-1])


def octave(X: Floats, start: Floats, distance: str, iterations: int) -> float | None:
    k, n = len(start), len(X) + len(start)
    call = f"kmeans(X, {k}, 'start', S, 'distance', '{distance}', 'maxiter', {iterations})"

    def script(path: Path) -> list[str]:
        load = f"A = fread(fopen('{path}'), [{n}, Inf], 'double'); S = A(1:{k}, :)"
        loop = f"t = Inf; for r = 1:{_repeats(n)} tic; {call}; t = min(t, toc); end; disp(t)"
        return ["-q", "--eval", f"pkg load statistics; {load}; X = A({k + 1}:end, :); {loop}"]

    return _in_another_language("octave", X, start, script)


def _repeats(rows: int) -> int:
    return 5 if rows < 10_000 else 1


def r_language(X: Floats, start: Floats, call: str) -> float | None:
    """`call` may use X and the start S."""
    k, n = len(start), len(X) + len(start)

    def script(path: Path) -> list[str]:
        load = f"A <- matrix(readBin('{path}', 'double', {n * X.shape[1]}), {n}); S <- A[1:{k},]"
        once = f"{{t <- unclass(Sys.time()); suppressWarnings({call}); unclass(Sys.time()) - t}}"
        return [
            "-e",
            f"{load}; X <- A[-(1:{k}),]; cat(min(replicate({_repeats(n)}, {once})))",
        ]

    return _in_another_language("Rscript", X, start, script)


def fastest(seconds: dict[str, float | None]) -> tuple[str, float]:
    return min(((name, time) for name, time in seconds.items() if time), key=lambda pair: pair[1])
