"""Real float32 rows, and few columns with many clusters.

The word tables of public models are fetched from Hugging Face. The screens were tuned on those of
paraphrase-multilingual-MiniLM-L12-v2 and distilgpt2, so others are used here.
"""

import sys
import tempfile
import tracemalloc
from functools import cache, partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from sklearn.cluster import KMeans

import clusterkit as ck
from benchmarks import peers, superkmeans_apart
from benchmarks.datasets import patches, start_for
from benchmarks.timing import CLUSTERKIT, heading, row, summary, timed, times, watched
from clusterkit.support.arrays import Floats, Floats32

MODELS = {
    "e5": "intfloat/e5-small-v2",
    "BERT": "google-bert/bert-base-uncased",
    "RoBERTa": "FacebookAI/roberta-base",
    "mBERT": "google-bert/bert-base-multilingual-cased",
}
PATCHES = "normalised patches"
# Data, k, iterations and distance.
SAME_START = [
    ("e5", 100, 20, "sqeuclidean"),
    ("e5", 1000, 10, "cosine"),
    ("e5", 4000, 5, "sqeuclidean"),
    ("BERT", 50, 20, "cosine"),
    ("RoBERTa", 500, 10, "sqeuclidean"),
    ("mBERT", 50, 20, "sqeuclidean"),
    (PATCHES, 200, 20, "sqeuclidean"),
]
SCRIPT = (
    "import sys, numpy, sklearn.cluster as s; X = numpy.load(sys.argv[1]); "
    "numpy.savetxt(sys.argv[3], s.KMeans(int(sys.argv[2]), random_state=0).fit_predict(X), '%d')"
)


@cache
def rows_of(name: str) -> Floats32:
    if name == PATCHES:
        # As they are prepared for learning a dictionary (Coates and Ng 2012).
        X = patches(50_000, 12)
        X -= X.mean(axis=1, keepdims=True)
        return (X / np.sqrt(X.var(axis=1, keepdims=True) + 10)).astype(np.float32)
    with safe_open(hf_hub_download(MODELS[name], "model.safetensors"), "np") as file:
        [key] = (key for key in list(file.keys()) if key.endswith("word_embeddings.weight"))
        X = file.get_tensor(key)
    return X[X.any(axis=1)]


def title(name: str, k: int) -> str:
    X = rows_of(name)
    return f"{name} {len(X):,} x {X.shape[1]}, {k:,}"


def total_of(X: Floats32, centres: Floats) -> float:
    """With each row at its nearest centre."""
    model = KMeans(len(centres), init=centres, max_iter=1).fit(centres.astype(np.float32))
    model.cluster_centers_ = np.ascontiguousarray(centres, np.float32)
    gaps = X - model.cluster_centers_[model.predict(X)]
    return float(np.einsum("ij,ij->i", gaps, gaps).sum(dtype=np.float64))


def _same_start() -> None:
    columns = "Iterations", "Ours (s)", "scikit-learn", "Fastest peer", "Memory beside X"
    heading("Real float32 rows from the same start", "Data, k", *columns)
    ratios = []
    for name, k, iterations, distance in SAME_START:
        X = rows_of(name)
        start = start_for(X, k)
        fit = partial(ck.kmeans, X, start=start, max_iter=iterations, distance=distance)
        tracemalloc.start()
        made = fit().iterations
        share = tracemalloc.get_traced_memory()[1] / X.nbytes
        tracemalloc.stop()
        ours = timed(fit)[0]
        if distance == "cosine":  # the peers get unit rows, and no charge for making them
            X, start = (A / np.linalg.norm(A, axis=1, keepdims=True) for A in (X, start))
        start = start.astype(np.float32)
        seconds = peers.other_kmeans(X, start, made)
        settings = {"init": start, "n_init": 1, "max_iter": made, "tol": 0}
        seconds["scikit-learn"] = timed(partial(KMeans(k, **settings).fit, X))[0]
        peer, least = peers.fastest(seconds)
        ratios.append(least / ours)
        shape = title(name, k) + ", cosine" * (distance == "cosine")
        scikit = times(seconds["scikit-learn"] / ours)
        row(shape, made, ours, scikit, f"{times(ratios[-1])} {peer}", f"{share:.2f}")
    summary("Against the fastest peer", ratios)


def _quantised() -> None:
    columns = "Mode", "Its time over ours", "Its total over ours"
    heading("SuperKMeans' quantised modes: its own start, 10 iterations", "Data, k", *columns)
    for name, k in (("e5", 1000), ("BERT", 200)):
        X = rows_of(name)
        ours, result = timed(partial(ck.kmeans, X, k, start="sample", max_iter=10))
        total = total_of(X, result.C)
        for mode in ("sq8", "lvq4", "rabitq"):
            settings = peers.superkmeans_settings(X, 10) | {"quantizer": mode}
            seconds, centres = superkmeans_apart.train(X, k, **settings)
            row(title(name, k), mode, times(seconds / ours), f"{total_of(X, centres) / total:.4f}")


def _default_calls() -> None:
    columns = "Ours (s)", "Start and one pass (s)", "scikit-learn", "Our total", "Its total"
    heading("The default call, to convergence", "Data, k", *columns)
    ratios = []
    for name, k in (("e5", 50), ("e5", 500), ("BERT", 100), (PATCHES, 50)):
        X = rows_of(name)
        started = timed(partial(ck.kmeans, X, k, start="plus", max_iter=1))[0]
        ours, result = timed(partial(ck.kmeans, X, k))
        theirs, model = timed(partial(KMeans(k, random_state=0).fit, X))
        ratios.append(theirs / ours)
        totals = (f"{total_of(X, C):,.0f}" for C in (result.C, model.cluster_centers_))
        row(title(name, k), ours, started, times(ratios[-1]), *totals)
    summary("Against scikit-learn", ratios)


def _predict() -> None:
    heading("predict", "Data, k", "Ours (s)", "scikit-learn")
    for name, k in (("e5", 50), ("e5", 500), ("mBERT", 50), ("mBERT", 500)):
        X = rows_of(name)
        some = X[:: len(X) // 10_000]
        model = ck.kmeans(some, k, start="sample", max_iter=5).model
        theirs = KMeans(k, init=model.centres, max_iter=1).fit(some)
        ours = timed(partial(model.predict, X))[0]
        row(title(name, k), ours, times(timed(partial(theirs.predict, X))[0] / ours))


def _few_columns() -> None:
    heading("Few columns and many clusters: 10 iterations", "Data, k", "Ours (s)", "faiss")
    random, ratios = np.random.default_rng(0), []
    for n, p, k in (
        (500_000, 2, 5000),
        (300_000, 3, 2000),
        (300_000, 4, 2000),
        (300_000, 4, 10_000),
    ):
        X = random.standard_normal((n, p), np.float32)
        start = start_for(X, k)
        fit = partial(ck.kmeans, X, start=start, max_iter=10)
        fit()
        ours = timed(fit)[0]
        ratios.append(peers.faiss_seconds(X, start, 10) / ours)
        row(f"Gaussian {n:,} x {p}, {k:,}", ours, times(ratios[-1]))
    summary("Against faiss", ratios)


def _commands(folder: Path) -> None:
    columns = "Ours (s)", "Peak MB", "Against a scikit-learn script", "Its peak MB"
    heading("Whole commands, from .npy to a file of labels", "Data, k", *columns)
    source, target = folder / "X.npy", folder / "labels.txt"
    for name, k in (("e5", 100), ("BERT", 50)):
        np.save(source, rows_of(name))
        flags = "-k", k, "--emit", "idx", "-o", target
        ours, peak = min(watched(CLUSTERKIT, "kmeans", source, *flags) for _ in range(2))
        theirs, their_peak = watched(sys.executable, "-c", SCRIPT, source, k, target)
        row(title(name, k), ours, round(peak), times(theirs / ours), round(their_peak))


def run() -> None:
    ck.kmeans(rows_of("e5"), 100, max_iter=2)  # compiles, if need be
    _same_start()
    if superkmeans_apart.python():
        _quantised()
    _default_calls()
    _predict()
    _few_columns()
    with tempfile.TemporaryDirectory() as folder:
        _commands(Path(folder))
