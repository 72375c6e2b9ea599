"""Telling a file's format, and refusing the reading flags that it has no use for."""

import gzip
import io
import pickle
import sys
import zipfile
from compression import bz2, lzma, zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite, savemat

import clusterkit as ck
from clusterkit.errors import DataError, OptionError
from clusterkit.io.opening import open_table, read_matrix
from clusterkit.options import ReadOptions

VALUES = [[1.5, 2], [3, -4.25], [5, 6]]
FRAME = pd.DataFrame(VALUES, columns=["a", "b"])
TEXT = FRAME.to_csv(index=False).encode()


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("packing", [zstd, bz2, lzma])
def test_compressed_input(cli, monkeypatch, packing):
    packed = packing.compress(TEXT[:9]) + packing.compress(TEXT[9:])
    Path("in").write_bytes(packed)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    assert read_matrix("in")[0].tolist() == read_matrix("-")[0].tolist() == VALUES
    assert cli("kmeans", "in", "-k", 1, "-o", "in").returncode == 2
    assert Path("in").read_bytes() == packed
    for broken in (packed[:-5], packed[:12] + bytes(9) + packed[21:]):
        Path("in").write_bytes(broken)
        with pytest.raises(DataError, match="cut short or damaged"):
            read_matrix("in")


@pytest.mark.parametrize("version", [114, 117, 119])
def test_stata(cli, version):
    extra = {"kind": pd.Categorical(["u", "v", "u"]), "day": pd.date_range("2020", periods=3)}
    FRAME.assign(**extra).to_stata("in", version=version)
    with open_table("in") as table:
        features = table.load()
    assert features.values.tolist() == VALUES
    assert dict(features.left_out) == {"index": "identifier", "kind": "categories", "day": "dates"}
    assert ",v," in cli("kmeans", "in", "-k", 1).stdout
    assert cli("kmeans", "in", "-k", 1, "-o", "in").returncode == 2


def test_stata_labels_that_repeat():
    frame = FRAME.assign(grade=[1, 2, 1])
    frame.to_stata("in", write_index=False, value_labels={"grade": {1: "low", 2: "low"}})
    assert read_matrix("in")[0].tolist() == frame.to_numpy().tolist()


def test_mat_version_4():
    savemat("in.mat", {"note": "hi", "X": VALUES}, format="4")
    assert read_matrix("in.mat")[0].tolist() == VALUES


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, TEXT)
    return content.getvalue()


NIFTI = (348).to_bytes(4, "little").ljust(344, b"\0") + b"n+1\0"


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"$FL2@(#) SPSS DATA FILE".ljust(64) + bytes(9), "SPSS"),
        (b"\x89HDF\r\n\x1a\n" + bytes(9), "HDF5"),
        ((64).to_bytes(8, "little") + b'{"x":{"dtype":"F32"}}', "safetensors"),
        (gzip.compress(b"X\n\0\0\0\3\0\4"), "R data"),
        (lzma.compress(b"RDX3\nX\n\0\0\0\3"), "R data"),
        (NIFTI, "NIfTI"),
        (gzip.compress(NIFTI), "NIfTI"),
        (pickle.dumps(FRAME), "pickle"),
        (zipped("t.csv"), "zip archive"),
        (b'<?xml version="1.0"?>\n<rows/>', "XML"),
        (b"0 1:0.45 5:0.56\n1 2:-1\n", "LIBSVM"),
        (b"# made up\n+1 qid:3 3:1 11:1 # a\n-1\n", "LIBSVM"),
        (b'{"type":"FeatureCollection","features":[]}', "GeoJSON"),
        (np.random.default_rng(0).bytes(2000), "not a format that clusterkit reads"),
        (np.arange(50.0).tobytes(), "not a format that clusterkit reads"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(content, named):
    Path("in").write_bytes(content)
    with pytest.raises(DataError, match=named) as caught:
        open_table("in")
    assert not any(word in str(caught.value) for word in ("damaged", "cannot be read", "encoding"))


@pytest.mark.parametrize(
    "text",
    ["1.5 10:30\n2.5 11:45\n", "ORC\tb\n1.5\tu\n2.5\tv\n", "X\n1.5\n2.5\n", "1.5,\0u\n2.5,v\n"],
)
def test_text_that_resembles_another_format(text):
    Path("in").write_text(text)
    assert read_matrix("in")[0].tolist() == [[1.5], [2.5]]


ARFF = "@relation r\n@attribute a numeric\n@attribute b numeric\n@data\n1.5,2\n3,-4.25\n5,6\n"
GIVEN = {
    "header": True,
    "delimiter": ",",
    "decimal": ".",
    "encoding": "utf-8",
    "skip_rows": 1,
    "na": "5",
    "sheet": "1",
    "variable": "X",
}
# How to write each, and the options that it takes.
FORMATS = {
    "csv": (lambda p: Path(p).write_bytes(TEXT), "header delimiter decimal encoding skip_rows na"),
    "xlsx": (lambda p: FRAME.to_excel(p, index=False), "header decimal skip_rows na sheet"),
    "parquet": (FRAME.to_parquet, "header decimal na"),
    "arrow": (FRAME.to_feather, "header decimal na"),
    "dta": (FRAME.to_stata, "header decimal na"),
    "jsonl": (
        lambda p: FRAME.to_json(p, orient="records", lines=True),
        "header decimal encoding skip_rows na",
    ),
    "arff": (lambda p: Path(p).write_text(ARFF), "header encoding na"),
    "npy": (lambda p: np.save(p, VALUES), "na"),
    "npz": (lambda p: np.savez(p, VALUES), "na"),
    "mat": (lambda p: savemat(p, {"X": VALUES}), "na variable"),
    "mtx": (lambda p: mmwrite(p, sparse.coo_array(VALUES)), ""),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_no_reading_option_is_ignored(suffix):
    write, takes = FORMATS[suffix]
    write(path := f"in.{suffix}")
    for option, value in GIVEN.items():
        if option not in takes.split():
            with pytest.raises(OptionError, match=option.replace("_", ".")):
                ck.kmeans(path, 1, **{option: value})
            continue
        with open_table(path, ReadOptions(**{option: value})) as table:
            values = table.load().values
        assert np.isnan(values).any() == (option == "na")
        assert len(values) == 3 - (option == "skip_rows" and suffix == "jsonl")
