"""SuperKMeans, timed in a process of its own: it has wheels only up to Python 3.13.

That process runs this file as a script, with nothing installed but NumPy and SuperKMeans.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from typing import Any

import numpy as np


@cache
def python() -> str | None:
    """The Python that has SuperKMeans, which `make bench` sets up if it can."""
    path = os.environ.get("SUPERKMEANS_PYTHON", "")
    if os.path.exists(path):
        return path
    print("SuperKMeans is left out: it needs Python 3.13 or older, and none was found.\n")
    return None


def train(X: np.ndarray, k: int, **settings: Any) -> tuple[float, np.ndarray]:
    """Its seconds and centres. The process's start and the copy of X are not counted."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "rows.npy")
        np.save(path, np.ascontiguousarray(X, np.float32))
        command = [str(python()), "-P", __file__, path, str(k), json.dumps(settings)]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        return float(printed.split()[-1]), np.load(path)


def _serve(path: str, k: str, settings: str) -> None:
    import superkmeans

    X, times = np.load(path), []
    while len(times) < 7 and sum(times) < 1.5:  # as `timing.timed` repeats every other call
        started = time.perf_counter()
        centres = superkmeans.SuperKMeans(int(k), X.shape[1], **json.loads(settings)).train(X)
        times.append(time.perf_counter() - started)
    np.save(path, centres)
    print(min(times))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
