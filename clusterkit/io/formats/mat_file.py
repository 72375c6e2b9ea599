"""Choosing a matrix in a MAT-file of any version, by its MATLAB expression: X, data.X, runs{2}."""

import math
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.errors import DataError, OptionError
from clusterkit.io.formats.typed import damaged
from clusterkit.io.guess.file_kind import likely_tables
from clusterkit.support.threads import Threads
from clusterkit.vocabulary import listing

if TYPE_CHECKING:
    import h5py

_NUMERIC_CLASSES = ("double", "single", "int", "uint", "logical", "sparse")


class _MatValue(NamedTuple):
    """Numbers, which have a shape and can be read, or a struct or cell, which has parts."""

    name: str
    shape: tuple[int, ...] = ()
    read: Callable[[], Any] = tuple
    parts: Callable[[], Iterable[_MatValue]] = tuple


def is_version_4(head: bytes) -> bool:
    """It has no signature, but opens with a variable's type, shape, complexity and name."""
    for order, machine in (("<", 0), (">", 1)):
        kind, rows, columns, is_complex, length = struct.unpack(f"{order}5i", head[:20].ljust(20))
        is_type = re.fullmatch(rf"{machine}0[0-5][0-2]", f"{kind:04}")
        is_name = re.fullmatch(rb"[A-Za-z]\w*\0", head[20 : 20 + length])
        if is_type and is_name and min(rows, columns) >= 0 and is_complex in (0, 1):
            return True
    return False


def mat_matrix(name: str, content: NDArray[np.uint8], asked: str | None) -> tuple[str, Any]:
    """The matrix asked for, or else the file's only one, with its name."""
    with damaged(name, "a MAT-file"):
        if not content[:10].tobytes().startswith(b"MATLAB 7"):
            variables = _classic_variables(content)
        elif not find_spec("h5py"):
            raise DataError(
                f"{name} is a MAT-file of v7.3, which needs h5py, and that has no build for "
                "Python 3.15 yet; save it with -v7 in MATLAB, or install clusterkit on Python 3.14"
            )
        else:
            variables = _hdf5_variables(content)
        chosen = _pick(name, variables, asked)
        matrix = chosen.read()
    # MATLAB's kmeans takes a row vector as one column, too.
    return chosen.name, matrix.T if matrix.shape[0] == 1 else matrix


def _pick(name: str, variables: list[_MatValue], asked: str | None) -> _MatValue:
    # Structs and cells are opened only if they must be, since that reads them.
    if asked is not None:
        found = _matrices(variables, asked)
    else:
        found = {each.name: each for each in variables if each.shape and max(each.shape) > 1}
        found = found or _matrices(variables)
    if asked in found:
        return found[asked]
    if not found:
        found = _matrices(variables)
        if not found:
            raise DataError(f"{name} holds no numeric matrix; save a table as table2array(T)")
        raise OptionError(f'--variable: {name} has no matrix "{asked}"; it has {_offer(found)}')
    candidates = likely_tables({key: each.shape for key, each in found.items()})
    if len(candidates) != 1:
        raise DataError(f"{name} holds {_offer(found)}; choose one with --variable")
    return found[candidates[0]]


def _matrices(values: Iterable[_MatValue], within: str | None = None) -> dict[str, _MatValue]:
    """The numeric values among these, at any depth."""
    found: dict[str, _MatValue] = {}
    for value in values:
        if within is None or _holds(within, value.name):
            found |= {value.name: value} if value.shape else _matrices(value.parts())
        elif _holds(value.name, within):
            found |= _matrices(value.parts(), within)
    return found


def _holds(outer: str, inner: str) -> bool:
    return bool(re.match(re.escape(outer) + r"($|[.({])", inner))


def _offer(found: dict[str, _MatValue]) -> str:
    """The largest first, since a long list is cut short."""
    ranked = sorted(found.values(), key=lambda each: -np.prod(each.shape))
    return listing([f"{each.name} ({' by '.join(map(str, each.shape))})" for each in ranked])


def _field_name(struct: str, place: int, elements: int, field: str) -> str:
    return f"{struct}.{field}" if elements == 1 else f"{struct}({place + 1}).{field}"


def _cell_name(cell: str, place: int) -> str:
    return f"{cell}{{{place + 1}}}"


def _classic_variables(content: NDArray[np.uint8]) -> list[_MatValue]:
    """Those of v4 to v7, which SciPy reads."""
    from scipy.io import loadmat

    file, variables = pa.BufferReader(pa.py_buffer(content)), []

    @cache
    def read(name: str) -> Any:
        return loadmat(file, variable_names=[name], spmatrix=False)[name]

    def parts(name: str) -> Iterator[_MatValue]:
        return _parts(name, read(name))

    for name, shape, kind in _contents(file):
        # No variable starts with an underscore; SciPy names MATLAB's own storage so.
        if kind.startswith(_NUMERIC_CLASSES) and not name.startswith("_"):
            variables.append(_MatValue(name, shape, partial(read, name)))
        elif kind in ("struct", "cell"):
            variables.append(_MatValue(name, parts=partial(parts, name)))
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


def _parts(name: str, container: Any) -> Iterator[_MatValue]:
    for place, element in enumerate(container.ravel(order="F")):
        if container.dtype.names is None:
            yield _value(_cell_name(name, place), element)
        for field in container.dtype.names or ():
            yield _value(_field_name(name, place, container.size, field), element[field])


def _value(name: str, loaded: Any) -> _MatValue:
    if loaded is not None and loaded.dtype.kind in "biufc":
        return _MatValue(name, loaded.shape, lambda: loaded)
    # Objects and function handles come as subclasses, and what they hold is no data.
    is_container = type(loaded) is np.ndarray and loaded.dtype.hasobject
    return _MatValue(name, parts=partial(_parts, name, loaded)) if is_container else _MatValue(name)


def _hdf5_variables(content: NDArray[np.uint8]) -> list[_MatValue]:
    """Those of v7.3, which is HDF5 with the axes in reverse order."""
    import h5py

    file = h5py.File(pa.BufferReader(pa.py_buffer(content)))
    return [_node_value(name, node) for name, node in _members(file)]


def _members(group: h5py.Group) -> list[tuple[str, Any]]:
    """Links are not followed: MATLAB writes none, and they may lead to other files."""
    import h5py

    links = group.get
    return [(n, group[n]) for n in group if links(n, getlink=True, getclass=True) is h5py.HardLink]


def _class_of(node: Any) -> str:
    kind = node.attrs.get("MATLAB_class", "")
    return kind.decode() if isinstance(kind, bytes) else str(kind)


def _node_value(name: str, node: Any) -> _MatValue:
    kind = _class_of(node)
    if "MATLAB_object_decode" in node.attrs:
        return _MatValue(name)
    if node.attrs.get("MATLAB_empty"):  # what is stored is its shape
        shape = tuple(_stored(node).tolist()) if kind.startswith(_NUMERIC_CLASSES) else ()
        return _MatValue(name, shape, partial(np.empty, shape))
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        return _MatValue(name, shape, partial(_sparse, node, shape))
    if kind.startswith(_NUMERIC_CLASSES):
        return _MatValue(name, node.shape[::-1], partial(_inflated, node))
    parts = {"struct": _fields, "cell": _cells}.get(kind)
    return _MatValue(name, parts=partial(parts, name, node)) if parts else _MatValue(name)


def _fields(name: str, struct: h5py.Group) -> Iterator[_MatValue]:
    for field, node in _members(struct):
        # In an array of structs, a field has no class, and refers to each element's value.
        elements = [node] if _class_of(node) else _referred(node)
        for place, element in enumerate(elements):
            yield _node_value(_field_name(name, place, len(elements), field), element)


def _cells(name: str, cell: h5py.Dataset) -> Iterator[_MatValue]:
    return (
        _node_value(_cell_name(name, place), node) for place, node in enumerate(_referred(cell))
    )


def _referred(references: h5py.Dataset) -> list[Any]:
    file = references.file
    return [file[reference] for reference in _stored(references).flat]


def _stored(dataset: h5py.Dataset) -> NDArray[Any]:
    if dataset.external or dataset.is_virtual:
        raise ValueError("its numbers lie in another file")
    values: NDArray[Any] = dataset[...]
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _inflated(dataset: h5py.Dataset) -> NDArray[Any]:
    """HDF5 inflates on one thread, so chunks as MATLAB writes them are inflated here on all."""
    import deflate

    is_deflated = (
        dataset.compression == "gzip" and dataset.id.get_create_plist().get_nfilters() == 1
    )
    if not is_deflated or dataset.dtype.names or dataset.fillvalue:
        return _stored(dataset).T
    matrix = np.zeros(dataset.shape, dataset.dtype)
    shape, chunks = dataset.chunks, list[Any]()
    size = math.prod(shape) * matrix.itemsize
    dataset.id.chunk_iter(chunks.append)

    def inflate(chunk: Any) -> None:
        is_raw, packed = dataset.id.read_direct_chunk(chunk.chunk_offset)
        plain = packed if is_raw else deflate.zlib_decompress(packed, size)
        corner = zip(chunk.chunk_offset, shape, strict=True)
        place = matrix[tuple(slice(start, start + length) for start, length in corner)]
        # A chunk at an edge is stored whole.
        place[...] = np.frombuffer(plain, matrix.dtype).reshape(shape)[*map(slice, place.shape)]

    Threads(pa.cpu_count()).map(inflate, chunks)
    return matrix.T


def _sparse(group: h5py.Group, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csc_array

    parts = {name: _stored(node) for name, node in _members(group)}
    # A matrix of zeros has neither values nor rows.
    matrix = csc_array((parts.get("data", []), parts.get("ir", []), parts["jc"]), shape)
    matrix.check_format()  # SciPy's loops trust the positions
    return matrix
