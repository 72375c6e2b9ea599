"""MAT-files of v7.3, and matrices inside structs and cells."""

import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from scipy import sparse

from clusterkit.data.input import as_matrix
from clusterkit.errors import DataError, OptionError
from clusterkit.io.opening import open_table
from clusterkit.options import ReadOptions
from clusterkit.support.memory import Workspace

WRITTEN_BY_MATLAB = Path(scipy.io.__file__).parent / "matlab/tests/data"
try:
    import h5py
except ImportError:
    h5py = None
needs_h5py = pytest.mark.skipif(not h5py, reason="h5py has no build for this Python")
X = np.array([[1.5, 0], [0, 4], [5, 6.25]])


def load(path, variable=None):
    with open_table(str(path), ReadOptions(variable=variable)) as table:
        return as_matrix(table.load().values, Workspace()).tolist()


def put(group, name, value, **storage):
    """Lay out a value as MATLAB does. A list is a cell, and a tuple an array of structs."""

    def references(name, values, within):
        hidden = group.file.require_group("#refs#")
        nodes = [put(hidden, str(len(hidden)), each) for each in values]
        return within.create_dataset(name, data=[[n.ref] for n in nodes], dtype=h5py.ref_dtype)

    if isinstance(value, dict):
        node, kind = group.create_group(name), "struct"
        for field, each in value.items():
            put(node, field, each, **storage)
    elif isinstance(value, tuple):
        node, kind = group.create_group(name), "struct"
        for field in value[0]:
            references(field, [each[field] for each in value], node)
    elif isinstance(value, list):
        node, kind = references(name, value, group), "cell"
    elif isinstance(value, str):
        node, kind = group.create_dataset(name, data=np.uint16([[ord(c)] for c in value])), "char"
    elif sparse.issparse(value):
        node, kind = group.create_group(name), "double"
        node.update(data=value.data, ir=np.uint64(value.indices), jc=np.uint64(value.indptr))
        node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
    else:
        node, kind = group.create_dataset(name, data=np.atleast_2d(value).T, **storage), "double"
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


def save_v73(path, variables, **storage):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value, **storage)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_v5(path, variables):
    def for_scipy(value):
        if isinstance(value, tuple):
            fields = [(field, object) for field in value[0]]
            return np.array([tuple(each.values()) for each in value], fields)
        return np.fromiter(value, object) if isinstance(value, list) else value

    scipy.io.savemat(path, {name: for_scipy(value) for name, value in variables.items()})


@pytest.fixture(params=[save_v5, pytest.param(save_v73, marks=needs_h5py)])
def saved(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "x.mat", variables)
        return tmp_path / "x.mat"

    return save


@needs_h5py
def test_matlabs_own_file_of_v73():
    expected = load(WRITTEN_BY_MATLAB / "testdouble_7.4_GLNX86.mat")
    assert load(WRITTEN_BY_MATLAB / "testhdf5_7.4_GLNX86.mat") == expected


def test_without_h5py_one_line_says_what_to_do(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    done = cli("kmeans", WRITTEN_BY_MATLAB / "testhdf5_7.4_GLNX86.mat", "-k", 2)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert all(words in line for words in ("v7.3", "h5py", "-v7", "Python 3.14"))


def test_matlabs_own_files():
    for release in ("6.1_SOL2", "7.4_GLNX86"):
        field = load(WRITTEN_BY_MATLAB / f"teststruct_{release}.mat", "teststruct.doublefield")
        assert field == [[2**0.5], [pytest.approx(np.e)], [np.pi]]
        cell = load(WRITTEN_BY_MATLAB / f"testcell_{release}.mat", "testcell{4}")
        assert cell == [[1], [2], [3]]


def test_any_matrix_is_named_as_in_matlab(saved):
    path = saved(
        data={"X": X, "X2": 2 * X, "deep": {"Y": 3 * X, "S": sparse.csc_array(4 * X)}},
        runs=({"X": 5 * X}, {"X": 6 * X}),
        cells=["text", 7 * X],
        top=8 * X,
    )
    names = "data.X data.X2 data.deep.Y data.deep.S runs(1).X runs(2).X cells{2} top"
    for factor, name in enumerate(names.split(), 1):
        assert load(path, name) == (factor * X).tolist()
    assert load(path) == load(path, "top")
    assert load(path, "cells") == load(path, "cells{2}")
    with pytest.raises(DataError, match=r"holds runs\(1\).X \(3 by 2\), runs\(2\).X \(3 by 2\);"):
        load(path, "runs")
    for missing in ("data.Z", "dat", "cells{1}", "top.X"):
        with pytest.raises(OptionError, match=r"has no matrix.*data\.deep\.Y \(3 by 2\)"):
            load(path, missing)


def test_the_only_matrix_is_found_inside_a_struct(saved, cli):
    done = cli("kmeans", saved(k=2, data={"X": X, "y": np.ones(3), "note": "hello"}), "-k", 2)
    assert 'read variable "data.X"' in done.stderr
    assert len(done.stdout.splitlines()) >= 3


@needs_h5py
@pytest.mark.parametrize("storage", [{"compression": 3}, {"compression": 3, "shuffle": True}, {}])
def test_chunks_with_ragged_edges(tmp_path, storage):
    matrix = np.random.default_rng(0).normal(size=(50, 7))
    save_v73(tmp_path / "x.mat", {"X": matrix}, chunks=(3, 16), **storage)
    assert load(tmp_path / "x.mat") == matrix.tolist()


@needs_h5py
def test_damage_is_one_line(tmp_path):
    path = tmp_path / "x.mat"
    save_v73(path, {"X": np.random.default_rng(0).normal(size=(500, 4))}, compression=3)
    content = path.read_bytes()
    for damaged in (content[:-2000], content[:-2000] + bytes(100) + content[-1900:]):
        path.write_bytes(damaged)
        with pytest.raises(DataError, match="cannot be read as a MAT-file"):
            load(path)


@needs_h5py
def test_no_other_file_is_read(tmp_path):
    path, other = tmp_path / "x.mat", tmp_path / "other.mat"
    save_v73(other, {"X": X})
    save_v73(path, {})
    with h5py.File(path, "r+") as file:
        file["linked"] = h5py.ExternalLink(other, "X")
        outside = file.create_dataset("outside", (2, 3), "f8", external=[(other, 0, 48)])
        outside.attrs["MATLAB_class"] = np.bytes_("double")
    with pytest.raises(OptionError, match="no matrix"):
        load(path, "linked")
    with pytest.raises(DataError, match="another file"):
        load(path, "outside")
