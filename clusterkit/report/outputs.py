"""A result's outputs as tables, JSON, or a MAT-file."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.arrays import Floats, Ints, chunks
from clusterkit.errors import OptionError, OutputError
from clusterkit.model import Model
from clusterkit.model_file import plain
from clusterkit.results import FcmResult, KMeansResult, Result
from clusterkit.rows.local import local
from clusterkit.tables import (
    Columns,
    Destination,
    Results,
    Sink,
    json_items,
    save_mat,
    write_columns,
)

if TYPE_CHECKING:
    from clusterkit.evaluate.comparison import Contest
    from clusterkit.evaluate.counts import Evaluation

PER_ROW = ("rows", "idx", "D", "U")


def row_columns(what: str, model: Model, X: Floats, labels: Ints | None) -> Columns:
    """One of `PER_ROW` for a block of rows. k-means needs their `labels`; fcm works them out."""

    def numbered(prefix: str, table: Floats) -> Columns:
        return {f"{prefix}_{j}": column for j, column in enumerate(table.T, 1)}

    if what == "D":
        return numbered("distance", model.distances(X))
    if labels is not None and model.method == "kmeans":
        return {"cluster": labels}
    if what == "idx":
        return {"cluster": model.strongest(X)}
    U = model.memberships(X)
    return ({} if what == "U" else {"cluster": model.labels_from(U)}) | numbered("membership", U)


def row_results(
    what: str, model: Model, X: Floats, labels: Ints | None, silhouettes: Floats | None = None
) -> Results:
    def results(start: int, stop: int) -> Columns:
        columns = row_columns(
            what, model, X[start:stop], None if labels is None else labels[start:stop]
        )
        if silhouettes is not None and what in ("rows", "idx"):
            columns["silhouette"] = silhouettes[start:stop]
        return columns

    return results


def results_of(result: Result, what: str) -> Results:
    labels = result.IDX if isinstance(result, KMeansResult) else None
    return row_results(
        what, result.model, local(result.rows, "saving").X, labels, result.silhouettes
    )


def write_table(columns: Columns, sink: Sink, header: bool = True) -> None:
    def results(start: int, stop: int) -> Columns:
        return {name: column[start:stop] for name, column in columns.items()}

    write_columns(len(next(iter(columns.values()))), results, sink, header=header)


def write_output(result: Result, what: str, sink: Sink, header: bool = True) -> None:
    """Anything that `--emit` names, but `rows`."""
    if what == "json":
        write_json(result, sink)
    elif what in PER_ROW:
        write_columns(result.rows.n, results_of(result, what), sink, header=header)
    elif what == result.centres_name:
        write_table(dict(zip(result.columns, result.model.centres.T, strict=True)), sink, header)
    else:
        write_table({what: getattr(result, what)}, sink, header)


def _fields(result: Result) -> dict[str, Any]:
    """Every output, with NaN for a row left out."""
    fields = {name: getattr(result, name) for name in result.outputs}
    fields["IDX"] = result.IDX
    names = ("exponent", "covariances") if isinstance(result, FcmResult) else ("total",)
    fields |= {
        name: getattr(result, name)
        for name in (*names, "iterations", "converged", "columns", "seed")
    }
    fields["silhouette"] = result.silhouettes
    return {name: value for name, value in fields.items() if value is not None}


def write_json(result: Result, sink: Sink) -> None:
    fields = _fields(result)
    fields["replicates"] = [
        {key: plain(value) for key, value in asdict(run).items()} for run in result.replicates
    ]
    for place, (name, value) in enumerate(fields.items()):
        sink.write(f'{"," if place else "{"}\n"{name}": '.encode())
        if isinstance(value, np.ndarray):
            _write_array(value, sink)
        else:
            sink.write(json.dumps(plain(value)).encode())
    sink.write(b"\n}\n")


def _write_array(values: NDArray[Any], sink: Sink) -> None:
    sink.write(b"[")
    for part in chunks(len(values), values[0].size):
        sink.write(b"," * bool(part.start))
        if values.ndim > 1 and part.stop - part.start == 1:
            _write_array(values[part.start], sink)
        else:
            sink.write(json_items(values[part]))
    sink.write(b"]")


class Archive:
    """Where `--save` puts every output of a run. The place is checked at once."""

    def __init__(self, path: str) -> None:
        self.path, self.suffix = path, os.path.splitext(path)[1].lower()
        if self.suffix in (".mat", ".json"):
            Destination(path)
        elif os.path.isdir(path):
            Destination(os.path.join(path, "IDX.csv"))
        elif os.path.exists(path) or self.suffix in (
            ".csv",
            ".tsv",
            ".xlsx",
            ".parquet",
            ".npy",
            ".npz",
            ".gz",
            ".txt",
        ):
            raise OptionError(
                f"--save takes x.mat, x.json or a folder, not {path}; -o writes one table"
            )
        else:
            Destination(path.rstrip("/" + os.sep))

    def write(self, result: Result) -> None:
        local(result.rows, "--save")
        if self.suffix == ".json":
            with Destination(self.path).open() as sink:
                write_json(result, sink)
        elif self.suffix == ".mat":
            save_mat(
                Destination(self.path),
                {name: _for_matlab(name, value) for name, value in _fields(result).items()},
            )
        else:
            make_folder(self.path)
            # No file replaces an earlier one until all of them are written.
            with ExitStack() as files:
                for name in dict.fromkeys(("IDX", *result.outputs)):
                    sink = files.enter_context(
                        Destination(os.path.join(self.path, f"{name}.csv")).open()
                    )
                    write_output(result, "idx" if name == "IDX" else name, sink)
                    sink.file.flush()


def make_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {path}: {error.strerror}") from None


def _for_matlab(name: str, value: Any) -> NDArray[Any]:
    if name == "columns":
        return np.array([value], dtype=object)
    if name == "IDX":
        return np.where(value > 0, value, np.nan)
    doubles = np.asarray(value, np.float64)
    return np.moveaxis(doubles, 0, -1) if name == "covariances" else doubles


def evaluation_table(evaluation: "Evaluation") -> Columns:
    criteria = {name.replace("-", "_"): values for name, values in evaluation.criteria.items()}
    is_optimal = (evaluation.k == evaluation.optimal_k).astype(np.float64)
    return {"k": evaluation.k, "total": evaluation.totals, **criteria, "optimal": is_optimal}


def comparison_table(contests: Sequence["Contest"]) -> Columns:
    lines = []
    for contest in contests:
        for side, result in enumerate((contest.kmeans, contest.fcm)):
            line = {
                "method": result.model.method,
                "k": contest.k,
                "objective": result.objective,
                "iterations": result.iterations,
                "seconds": contest.seconds[side],
                "operations": contest.operations[side],
                "agreement": contest.between.accuracy,
                "ambiguous": float(len(contest.ambiguous)) if side else np.nan,
            }
            if contest.truth:
                line["accuracy"] = contest.truth[side].accuracy
                line["adjusted_rand"] = contest.truth[side].adjusted_rand
            lines.append(line)
    return {name: np.array([line[name] for line in lines]) for name in lines[0]}
