"""`--save`: every output of a run, in a MAT-file, JSON or a folder."""

import os
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.data.rows.local import local
from clusterkit.errors import OptionError, OutputError
from clusterkit.io.destination import Destination, check_mat_size, names_a_format, save_mat
from clusterkit.methods.base_result import Result
from clusterkit.methods.fcm.result import FcmResult
from clusterkit.methods.kmeans.result import KMeansResult
from clusterkit.saving.outputs import check_json_size, output_fields, write_json, write_output

_METHODS = (KMeansResult, FcmResult)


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
        self.files += [self._file(name) for method in _METHODS for name in method.outputs]

    def check_size(self, n: int, p: int, k: int) -> None:
        """For `k` clusters of `n` rows and `p` columns."""
        if self.suffix == ".json":
            check_json_size(n, k)
        elif self.suffix == ".mat":
            check_mat_size(f"an output of {max(n, p):,} by {k:,} numbers", 8 * max(n, p) * k)

    def write(self, result: Result) -> None:
        rows = local(result.rows, "--save")
        self.check_size(rows.n + len(result.placeholders), rows.p, result.model.k)
        if self.suffix == ".json":
            with Destination(self.path).open() as sink:
                write_json(result, sink)
        elif self.suffix == ".mat":
            fields = output_fields(result)
            save_mat(
                Destination(self.path),
                {name: _for_matlab(name, value) for name, value in fields.items()},
            )
        else:
            self._write_folder(result)

    def _write_folder(self, result: Result) -> None:
        make_folder(self.path)
        names = dict.fromkeys(("IDX", *result.outputs))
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
                    for method in _METHODS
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
