"""What the ways in for MATLAB's scripts and files cost, against the plain call or Parquet."""

import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.io import savemat

import clusterkit as ck
from benchmarks.datasets import frame, mixture
from benchmarks.timing import CLUSTERKIT, heading, process_seconds, row, timed
from clusterkit.api import default_stream
from clusterkit.support.arrays import Floats

ROWS, COLUMNS, K = 1_000_000, 8, 8


def save_v73(path: Path, X: Floats, compressed: bool) -> None:
    """As data.X. MATLAB deflates chunks of about 64 kB at level 3, unless told -nocompression."""
    import h5py

    storage = {"chunks": (1, 8192), "compression": 3} if compressed else {}
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("data/X", data=X.T, **storage)
        for name, kind in (("data", "struct"), ("data/X", "double")):
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def _compare(name: str, ours: float, plain: float) -> None:
    row(name, ours, plain, f"{ours / plain - 1:+.0%}")


def _calls(X: Floats) -> None:
    def on_the_default_stream() -> None:
        ck.rng(0)
        ck.kmeans(X, K)

    column, drawn = X[:, 0].copy(), ck.kmeans(X[:99], 1, seed=np.random.default_rng(0)).seed
    hard = partial(ck.kmeans, X, K, seed=0)
    soft = partial(ck.fcm, X, K, seed=0, start="random", max_iter=20)
    pairs = {
        "`kmeans`, `nargout=2`": (partial(hard, nargout=2), hard),
        "`kmeans` after `rng`": (on_the_default_stream, hard),
        "`kmeans`, a NumPy generator": (
            lambda: hard(seed=np.random.default_rng(0)),
            partial(hard, seed=drawn),
        ),
        "`kmeans`, 1 by n": (
            partial(ck.kmeans, column[None], K, seed=0),
            partial(ck.kmeans, column, K, seed=0),
        ),
        "`fcm`, 20 iterations, `nargout=4`": (partial(soft, nargout=4), lambda: tuple(soft())),
    }
    for name, (ours, plain) in pairs.items():
        plain()
        _compare(name, timed(ours)[0], timed(plain)[0])


def _files(X: Floats, folder: Path) -> None:
    def seconds(path: Path, *flags: str) -> float:
        command = CLUSTERKIT, "kmeans", path, "-k", K, "-o", folder / "out.parquet", *flags
        return process_seconds(*command, budget=5)

    frame(X).to_parquet(folder / "x.parquet")
    plain = seconds(folder / "x.parquet")
    writers = {
        "v7.3": partial(save_v73, X=X, compressed=True),
        "v7.3, not compressed": partial(save_v73, X=X, compressed=False),
        "v7": partial(savemat, mdict={"data": {"X": X}}, do_compression=True),
        "v6": partial(savemat, mdict={"data": {"X": X}}),
    }
    for name, write in writers.items():
        if name.startswith("v7.3") and not find_spec("h5py"):
            continue
        write(folder / "x.mat")
        ours = seconds(folder / "x.mat", "--variable", "data.X")
        _compare(f"The command on a struct's field, {name}", ours, plain)


def run() -> None:
    X = mixture(ROWS, COLUMNS, K)
    title = f"MATLAB's ways in, {ROWS:,} x {COLUMNS}"
    heading(title, "Way in", "Seconds", "The plain call, or Parquet", "Extra")
    # Later suites expect each call to start afresh.
    with mock.patch.object(default_stream, "_default", None):
        _calls(X)
        normals = timed(lambda: ck.randn(ROWS))[0]
    with tempfile.TemporaryDirectory() as folder:
        _files(X, Path(folder))
    print(f"\nA million `randn` take {normals:.3f} s.")
