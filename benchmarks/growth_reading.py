"""How each reader's time and memory grow with ten times the rows, and ten times the columns.

A cell is the growth in CPU time, the growth in peak memory, then the larger table's seconds and MB.
Each table is read in a process of its own, after a small one has loaded the libraries.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import io, sparse

from benchmarks.timing import heading, row, times
from clusterkit.io.opening import open_table
from clusterkit.options import ColumnRequest
from clusterkit.support.arrays import Floats

TALL, WIDE = ((5_000, 16), (50_000, 16)), ((50, 1_000), (50, 10_000))
_WARM_UP = 20, 16
_LEAST_MB = 1  # less is lost in what the allocators keep


def _frame(X: Floats) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("c")


def _mixed(X: Floats) -> pd.DataFrame:
    """Every fourth column is words, units, or an identifier."""
    columns = {}
    for j, cells in enumerate(X.T):
        forms = [cells, np.where(cells > 0, "yes", "no"), np.char.add(cells.astype(str), " kg")]
        columns[f"c{j}" + "_id" * (j % 4 == 3)] = [*forms, np.arange(len(X))][j % 4]
    return pd.DataFrame(columns)


def _records(path: Path, records: list[dict]) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def _new_keys(X: Floats, path: Path) -> None:
    """A key of its own in each record, beside the two that are clustered."""
    _records(path, [{"x": x, "y": 1, f"key {i}": 1} for i, x in enumerate(X[:, 0].tolist())])


def _arff(X: Floats, path: Path) -> None:
    names = "".join(f"@attribute c{j} numeric\n" for j in range(X.shape[1]))
    np.savetxt(path, X, "%.3f", ",", header=f"@relation r\n{names}@data", comments="")


def _spark(X: Floats, path: Path) -> None:
    places = list(range(0, X.shape[1], 4))
    vectors = [{"type": 0, "size": len(x), "indices": places, "values": x[::4]} for x in X]
    pq.write_table(pa.table({"features": vectors}), path)


WRITERS: dict[str, Callable[[Floats, Path], object]] = {
    "numbers.csv": lambda X, path: _frame(X).to_csv(path, index=False),
    "mixed.csv": lambda X, path: _mixed(X).to_csv(path, index=False),
    "spaces.txt": lambda X, path: np.savetxt(path, X, "%9.3f"),
    "lists.csv": lambda X, path: pd.DataFrame({"e": X.tolist()}).to_csv(path),
    "numbers.csv.zst": lambda X, path: path.write_bytes(zstd.compress(_frame(X).to_csv().encode())),
    "numbers.xlsx": lambda X, path: _frame(X).to_excel(path, index=False),
    "numbers.parquet": lambda X, path: _frame(X).to_parquet(path),
    "mixed.parquet": lambda X, path: _mixed(X).to_parquet(path),
    "lists.parquet": lambda X, path: pq.write_table(pa.table({"e": list(X)}), path),
    "spark.parquet": _spark,
    "numbers.arrow": lambda X, path: _frame(X).to_feather(path),
    "numbers.jsonl": lambda X, path: _frame(X).to_json(path, orient="records", lines=True),
    "mixed.jsonl": lambda X, path: _mixed(X).to_json(path, orient="records", lines=True),
    "nested-lists.jsonl": lambda X, path: _records(path, [{"e": [x]} for x in X.tolist()]),
    "new-keys.jsonl": _new_keys,
    "numbers.arff": _arff,
    "numbers.dta": lambda X, path: _frame(X).to_stata(path, write_index=False, version=118),
    "numbers.npy": lambda X, path: np.save(path, X),
    "numbers.mat": lambda X, path: io.savemat(path, {"X": X}),
    "version-4.mat": lambda X, path: io.savemat(path, {"X": X}, format="4"),
    "sparse.npz": lambda X, path: sparse.save_npz(path, sparse.csr_array(X * (X > 0))),
    "sparse.mtx": lambda X, path: io.mmwrite(path, sparse.coo_array(X * (X > 0))),
}


def _read(path: str) -> float:
    started = time.process_time()
    with open_table(path) as table:
        table.load(ColumnRequest("x,y" if "new-keys" in path else None))
    return time.process_time() - started


def _measure(small: str, path: str) -> tuple[float, float]:
    _read(small)
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.001):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    _read(path)
    done.set()
    watcher.join()
    peak = max(*sizes, process.memory_info().rss) - sizes[0]
    return min(_read(path), _read(path)), max(peak / 1e6, _LEAST_MB)


def _cell(name: str, shapes: tuple[tuple[int, int], ...], folder: Path) -> str:
    paths = [folder / f"{at}-{name}" for at in range(3)]
    for path, shape in zip(paths, (_WARM_UP, *shapes), strict=True):
        WRITERS[name](np.random.default_rng(0).normal(size=shape).round(3), path)
    calls = ([sys.executable, "-m", __spec__.name, paths[0], path] for path in paths[1:])
    (seconds, size), (later, larger) = (json.loads(subprocess.check_output(c)) for c in calls)
    return f"{times(later / seconds)}, {times(larger / size)}; {later:.2g} s, {larger:.0f} MB"


def run(*names: str) -> None:
    steps = (" to ".join(f"{n:,} by {p:,}" for n, p in shapes) for shapes in (TALL, WIDE))
    heading("Growth of reading", "File", *steps)
    with tempfile.TemporaryDirectory() as folder:
        for name in names or WRITERS:
            row(name, *(_cell(name, shapes, Path(folder)) for shapes in (TALL, WIDE)))


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])))
