"""A result's outputs as tables, JSON, or a MAT-file."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.data.rows.local import local
from clusterkit.io.destination import Sink
from clusterkit.io.writing import Results, json_items, with_blanks, write_columns
from clusterkit.methods.base_model import Model
from clusterkit.methods.base_result import Result
from clusterkit.saving.model_file import plain
from clusterkit.support import limits
from clusterkit.support.arrays import Columns, Floats, Ints, chunks

if TYPE_CHECKING:
    from clusterkit.evaluate.choosing_k import Evaluation
    from clusterkit.evaluate.comparison import Contest

PER_ROW = ("rows", "idx", "D", "U")
# The axis along which each of these outputs has an entry for each row.
_ROW_AXES = {"IDX": 0, "D": 0, "U": 1, "silhouette": 0}


def row_results(
    emit: str,
    model: Model,
    read: Callable[[slice], Floats],
    labels: Callable[[], Ints],
    silhouettes: Floats | None = None,
) -> Results:
    """One of `PER_ROW` for the rows that `read` gives."""

    def results(start: int, stop: int) -> Columns:
        columns = model.row_columns(emit, read(slice(start, stop)), lambda: labels()[start:stop])
        if silhouettes is not None and emit in ("rows", "idx"):
            columns["silhouette"] = silhouettes[start:stop]
        return model.with_names(columns)

    return results


def results_of(result: Result, emit: str) -> Results:
    read = local(result.rows, "saving").whole().compact
    return row_results(emit, result.model, read, lambda: result.IDX, result.silhouettes)


def write_table(columns: Columns, sink: Sink, header: bool = True) -> None:
    def results(start: int, stop: int) -> Columns:
        return {name: column[start:stop] for name, column in columns.items()}

    write_columns(len(next(iter(columns.values()))), results, sink, header=header)


def write_output(result: Result, what: str, sink: Sink, header: bool = True) -> None:
    """Anything that `--emit` names, but `rows`."""
    if what == "json":
        write_json(result, sink)
    elif what in PER_ROW:
        write_columns(
            result.rows.n,
            results_of(result, what),
            sink,
            header=header,
            placeholders=result.placeholders,
        )
    elif what == "profile":
        from clusterkit.evaluate.disclosure import Disclosure

        write_table(Disclosure(result).profile.table(), sink, header)
    elif what == result.centres_name:
        write_table(dict(zip(result.columns, result.model.centres.T, strict=True)), sink, header)
    else:
        write_table({what: getattr(result, what)}, sink, header)


def output_fields(result: Result) -> dict[str, Any]:
    """Every output, with NaN for a row left out."""
    fields = {name: getattr(result, name) for name in result.outputs}
    fields["IDX"] = result.IDX
    fields |= {
        name: getattr(result, name)
        for name in (*result.extras, "iterations", "converged", "columns", "seed")
    }
    fields["silhouette"], fields["stability"] = result.silhouettes, result.known_stability
    fields["names"] = result.model.names
    return {
        name: with_blanks(value, result.placeholders, _ROW_AXES[name])
        if name in _ROW_AXES
        else value
        for name, value in fields.items()
        if value is not None
    }


def check_json_size(n: int, k: int) -> None:
    remedy = "--emit D, --emit U and --save FOLDER stream it"
    limits.enforce(n * k, limits.MATRIX_CELLS, "cells of D or U", remedy)


def write_json(result: Result, sink: Sink) -> None:
    fields = output_fields(result)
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


def evaluation_table(evaluation: Evaluation) -> Columns:
    criteria = {name.replace("-", "_"): values for name, values in evaluation.criteria.items()}
    is_optimal = (evaluation.k == evaluation.optimal_k).astype(np.float64)
    return {"k": evaluation.k, "total": evaluation.totals, **criteria, "optimal": is_optimal}


def comparison_table(contests: Sequence[Contest]) -> Columns:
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
