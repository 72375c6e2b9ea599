"""The values in a MAT-file, and how SciPy reads those of v4 to v7."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

NUMERIC_CLASSES = ("double", "single", "int", "uint", "logical", "sparse")


class MatValue(NamedTuple):
    """Numbers, which have a shape and can be read, or a struct or cell, which has parts."""

    name: str
    shape: tuple[int, ...] = ()
    read: Callable[[], Any] = tuple
    parts: Callable[[], Iterable[MatValue]] = tuple


def field_name(struct: str, place: int, elements: int, field: str) -> str:
    return f"{struct}.{field}" if elements == 1 else f"{struct}({place + 1}).{field}"


def cell_name(cell: str, place: int) -> str:
    return f"{cell}{{{place + 1}}}"


def classic_variables(content: NDArray[np.uint8]) -> list[MatValue]:
    from scipy.io import loadmat

    file, variables = pa.BufferReader(pa.py_buffer(content)), []

    @cache
    def read(name: str) -> Any:
        return loadmat(file, variable_names=[name], spmatrix=False)[name]

    def parts(name: str) -> Iterator[MatValue]:
        return _parts(name, read(name))

    for name, shape, kind in _contents(file):
        # No variable starts with an underscore; SciPy names MATLAB's own storage so.
        if kind.startswith(NUMERIC_CLASSES) and not name.startswith("_"):
            variables.append(MatValue(name, shape, partial(read, name)))
        elif kind in ("struct", "cell"):
            variables.append(MatValue(name, parts=partial(parts, name)))
    return variables


def _contents(file: pa.BufferReader) -> list[tuple[str, tuple[int, ...], str]]:
    """The name, shape and class of each variable but objects, on which `whosmat` fails."""
    from scipy.io import matlab

    with suppress(TypeError):
        return list(matlab.whosmat(file))
    contents = []
    for _, single in matlab.varmats_from_mat(file):  # a copy, so not the first resort
        with suppress(TypeError):
            contents += matlab.whosmat(single)
    return contents


def _parts(name: str, container: Any) -> Iterator[MatValue]:
    for place, element in enumerate(container.ravel(order="F")):
        if container.dtype.names is None:
            yield _value(cell_name(name, place), element)
        for field in container.dtype.names or ():
            yield _value(field_name(name, place, container.size, field), element[field])


def _value(name: str, loaded: Any) -> MatValue:
    if loaded is not None and loaded.dtype.kind in "biufc":
        return MatValue(name, loaded.shape, lambda: loaded)
    # Objects and function handles come as subclasses, and what they hold is no data.
    is_container = type(loaded) is np.ndarray and loaded.dtype.hasobject
    return MatValue(name, parts=partial(_parts, name, loaded)) if is_container else MatValue(name)
