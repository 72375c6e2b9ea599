"""A result's outputs as tables or JSON, and all of them for `--save`."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clusterkit import places
from clusterkit.data.rows import local
from clusterkit.errors import OptionError, OutputError
from clusterkit.evaluate.result import Result
from clusterkit.io.destination import Destination, Sink, check_mat_size, names_a_format, save_mat
from clusterkit.io.writing import Results, json_items, with_blanks, write_columns
from clusterkit.method import METHODS
from clusterkit.methods.model import Model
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
    read = local(result.rows).whole().compact
    return row_results(emit, result.model, read, lambda: result.IDX, result.silhouettes)


def write_table(columns: Columns, sink: Sink, header: bool = True) -> None:
    def results(start: int, stop: int) -> Columns:
        return {name: column[start:stop] for name, column in columns.items()}

    write_columns(len(next(iter(columns.values()))), results, sink, header=header)


def write_output(result: Result, what: str, sink: Sink, header: bool = True) -> None:
    """Anything that `--emit` names, but `rows`."""
    if what == "json":
        _write_json(result, sink)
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
    elif what == result.method.centres:
        write_table(dict(zip(result.columns, result.model.centres.T, strict=True)), sink, header)
    else:
        write_table({what: getattr(result, what)}, sink, header)


def _output_fields(result: Result) -> dict[str, Any]:
    """Every output, with NaN for a row left out."""
    fields = {name: getattr(result, name) for name in result.method.outputs}
    fields["IDX"] = result.IDX
    fields |= {
        name: getattr(result, name)
        for name in (*result.method.extras, "iterations", "converged", "columns", "seed")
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


def _write_json(result: Result, sink: Sink) -> None:
    fields = _output_fields(result)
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


class Archive:
    """Where `--save` puts every output of a run. The place is checked at once."""

    def __init__(self, path: str) -> None:
        self.path, self.suffix = path, os.path.splitext(path)[1].lower()
        self.files = [path]  # all that it may write or remove
        if self.suffix in (".mat", ".json"):
            Destination(path)
            return
        if os.path.isdir(path):
            Destination(self._file("IDX"))
        elif os.path.exists(path) or names_a_format(self.suffix) or self.suffix in (".gz", ".txt"):
            raise OptionError(
                f"--save takes x.mat, x.json or a folder, not {path}; -o writes one table"
            )
        else:
            Destination(path.rstrip("/" + os.sep))
        self.files += [self._file(name) for method in METHODS.values() for name in method.outputs]

    def check_size(self, n: int, p: int, k: int) -> None:
        """For `k` clusters of `n` rows and `p` columns."""
        if self.suffix == ".json":
            check_json_size(n, k)
        elif self.suffix == ".mat":
            check_mat_size(f"an output of {max(n, p):,} by {k:,} numbers", 8 * max(n, p) * k)

    def write(self, result: Result) -> None:
        places.refuse(result.place, "--save")
        rows = result.rows
        self.check_size(rows.n + len(result.placeholders), rows.p, result.model.k)
        if self.suffix == ".json":
            with Destination(self.path).open() as sink:
                _write_json(result, sink)
        elif self.suffix == ".mat":
            fields = _output_fields(result)
            save_mat(
                Destination(self.path),
                {name: _for_matlab(name, value) for name, value in fields.items()},
            )
        else:
            self._write_folder(result)

    def _write_folder(self, result: Result) -> None:
        make_folder(self.path)
        names = dict.fromkeys(("IDX", *result.method.outputs))
        stale = [self._file(name) for name in self._earlier_outputs() if name not in names]
        # No file replaces an earlier one until all of them are written.
        with ExitStack() as files:
            for name in names:
                sink = files.enter_context(Destination(self._file(name)).open())
                write_output(result, "idx" if name == "IDX" else name, sink)
                sink.file.flush()
        for path in stale:
            try:
                os.remove(path)
            except OSError as error:
                raise OutputError(f"cannot remove the earlier {path}: {error.strerror}") from None

    def _earlier_outputs(self) -> list[str]:
        """Only a whole set beside our own IDX.csv counts: a lone C.csv may be anyone's."""
        with suppress(OSError), open(self._file("IDX"), "rb") as labels:
            if labels.read(8) in (b"cluster\n", b"cluster,"):
                return [
                    name
                    for method in METHODS.values()
                    if all(os.path.isfile(self._file(name)) for name in method.outputs)
                    for name in method.outputs
                ]
        return []

    def _file(self, name: str) -> str:
        return os.path.join(self.path, f"{name}.csv")


def make_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {path}: {error.strerror}") from None


def _for_matlab(name: str, value: Any) -> NDArray[Any]:
    if name in ("columns", "names"):
        return np.array([value], dtype=object)
    if name == "IDX":
        return np.where(value > 0, value, np.nan)
    doubles = np.asarray(value, np.float64)
    return np.moveaxis(doubles, 0, -1) if name == "covariances" else doubles
