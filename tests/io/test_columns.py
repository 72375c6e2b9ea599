"""The column rules, which hold for every format."""

import datetime
import pickle

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

from clusterkit.errors import DataError, OptionError
from clusterkit.io import arrow
from clusterkit.io.columns import has_levels
from clusterkit.io.opening import frame_features, open_table
from clusterkit.options import ColumnRequest, ReadOptions
from clusterkit.support.memory import Workspace

CUSTOMERS = pd.DataFrame(
    {
        "CustomerID": ["00019", "00020", "00007"],
        "region": ["north", "south", None],
        "joined": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
        "active": [True, False, True],
        "age": [31, 45, 27],
        "spend": [1.5, np.nan, 0.1],
        "unused": [np.nan] * 3,
        "cluster": [1, 2, 1],
    }
)
WRITERS = {
    "csv": lambda path: CUSTOMERS.to_csv(path, index=False),
    "xlsx": lambda path: CUSTOMERS.to_excel(path, index=False, startrow=2),
    "parquet": CUSTOMERS.to_parquet,
}


def load(path, request=None, **options):
    with open_table(str(path), ReadOptions(**options)) as table:
        return table.load(request)


@pytest.fixture(params=[*WRITERS, "frame"])
def customers(request, tmp_path):
    if request.param == "frame":
        return lambda **asked: frame_features(CUSTOMERS, ColumnRequest(**asked))
    path = tmp_path / f"customers.{request.param}"
    WRITERS[request.param](path)
    return lambda **asked: load(path, ColumnRequest(**asked))


def test_features_and_reasons(customers, request):
    is_frame = request.node.callspec.params["customers"] == "frame"
    features = customers(exclude="active") if is_frame else customers()
    assert features.names == ["age", "spend"]
    np.testing.assert_array_equal(features.values, CUSTOMERS[["age", "spend"]])
    assert features.values.flags.c_contiguous
    assert dict(features.left_out) == {
        "CustomerID": "identifier",
        "region": "text",
        "joined": "dates",
        "active": "excluded" if is_frame else "true/false",
        "unused": "empty",
        "cluster": "an earlier result",
    }


def test_asking_for_columns(customers):
    assert customers(columns="spend,1").names == ["spend", "CustomerID"]
    assert customers(columns="4-6", exclude=["AGE"]).values[:, 0].tolist() == [1, 0, 1]
    assert customers(exclude=[4, 5]).names == ["spend"]
    assert customers(exact=("unused", "age")).names == ["unused", "age"]
    with pytest.raises(OptionError, match='no column "height"'):
        customers(columns="height")
    with pytest.raises(OptionError, match="columns 1 to 8"):
        customers(exclude="7-9")
    with pytest.raises(DataError, match='no column "2-3"'):
        customers(exact=("2-3",))
    with pytest.raises(DataError, match='column "region" is text'):
        customers(columns="region")


def test_weights_and_truth(customers):
    features = customers(weights="age", truth="region", exclude="active")
    assert features.names == ["spend"]
    assert features.weights.tolist() == [31, 45, 27]
    assert (features.truth.tolist(), features.truth_names) == ([0, 1, -1], ["north", "south"])


def test_numbers_under_names_of_identifiers_and_dates():
    frame = pd.DataFrame(
        {
            "paid": [1, 2, 3],
            "uv_index": [1.5, 2, 3],
            "store_id": [1, 1, 2],
            "order_date": [20240131, 20240131, 20240201],
            "sales_to_date": [30000, 40000, 50000],
        }
    )
    features = frame_features(frame)
    assert features.left_out == [("store_id", "identifier"), ("order_date", "dates")]


def test_a_stray_among_objects_in_a_frame():
    with pytest.raises(DataError, match='row 3, column "a": "x"'):
        frame_features(pd.DataFrame({"a": [1, 2.5, "x", None]}))


def test_a_headerless_file_meets_a_model_by_position(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("u,1,2\nv,3,4\n")
    assert load(path, ColumnRequest(exact=("x3", "x2"))).values.tolist() == [[2, 1], [4, 3]]
    assert load(path, ColumnRequest(exact=("a", "b"))).values.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(DataError, match="has 2 numeric columns"):
        load(path, ColumnRequest(exact=("a", "b", "c")))


def test_sheets(tmp_path):
    path, book = tmp_path / "book.xlsx", openpyxl.Workbook()
    book.active.append(["Edition", 2])
    data = book.create_sheet("Data")
    for row in (["t", "a"], ["two\nlines", 1], ["x", 2.5], ["y", "oops"]):
        data.append(row)
    book.save(path)
    with pytest.raises(DataError, match='row 4, column "a"'):
        load(path)
    assert 'sheet "Data"' in load(path, na=("oops",)).notes[0]
    assert load(path, sheet="1").values.tolist() == [[2]]
    with pytest.raises(OptionError, match="Sheet, Data"):
        load(path, sheet="Other")


MATRIX = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    "stored", [MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(">i2"), MATRIX.astype("f4")]
)
def test_npy(tmp_path, stored):
    np.save(tmp_path / "x.npy", stored)
    values = load(tmp_path / "x.npy").values
    assert values.tolist() == MATRIX.tolist()
    held_as = np.float32 if stored.dtype == np.float32 else np.float64
    assert (values.dtype, values.flags.c_contiguous) == (held_as, True)


def test_npy_past_the_memory_budget_is_mapped(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2200, 1000)))
    with open_table(str(tmp_path / "x.npy"), workspace=Workspace(1000)) as table:
        assert not table.load().values.flags.writeable


@pytest.mark.parametrize("stored", [np.zeros((2, 2, 2)), np.array([None]), np.array([1j])])
def test_npy_that_is_no_matrix(tmp_path, stored):
    np.save(tmp_path / "x.npy", stored)
    with pytest.raises(DataError, match="not a matrix"):
        load(tmp_path / "x.npy")


def test_mat(tmp_path):
    path = tmp_path / "x.mat"
    savemat(path, {"X": MATRIX, "k": 3, "y": [1, 2, 3], "note": "hi"}, do_compression=True)
    assert load(path).values.tolist() == MATRIX.tolist()
    assert load(path, variable="y").values.shape == (3, 1)
    savemat(path, {"X": MATRIX, "Y": MATRIX})
    with pytest.raises(DataError, match="variable="):
        load(path)
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(600))
    with pytest.raises(DataError, match=r"cannot be read as a MAT-file|needs h5py"):
        load(path)


@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_a_file_cut_short(tmp_path, kind):
    path = tmp_path / f"cut.{kind}"
    WRITERS[kind](path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match="cannot be read as"):
        load(path)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_wide_table_takes_few_passes_and_keeps_its_columns_apart(tmp_path, monkeypatch, kind):
    forms = [["a", "b", "c"], [1.5, 2, 3], ["1 kg", "2 kg", ""], ["", "$2", "$3"], ["", "", "x"]]
    frame = pd.DataFrame({f"c{at}": forms[at % 5] for at in range(500)})
    path = tmp_path / f"wide.{kind}"
    getattr(frame, f"to_{kind}")(path, index=False)
    calls, call = [], arrow.matches
    monkeypatch.setattr(arrow, "matches", lambda *given: calls.append(1) or call(*given))
    features = load(path)
    assert features.units == ["", "kg", "$"] * 100
    expected = np.tile([[1.5, 1, np.nan], [2, 2, 2], [3, np.nan, 3]], 100)
    np.testing.assert_array_equal(features.values, expected)
    assert [why for _, why in features.left_out] == ["text"] * 200
    assert len(calls) < 200
    frame.loc[2, "c302"] = "3 lb"
    getattr(frame, f"to_{kind}")(path, index=False)
    with pytest.raises(DataError, match=r'(line 4|row 3), column "c302": "3 lb"'):
        load(path)


def test_a_reason_reads_as_words_and_keeps_its_kind_on_a_worker():
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5], "note": ["a", "b", "3"], "id": [7, 8, 9]})
    reasons = pickle.loads(pickle.dumps(dict(frame_features(frame).left_out)))
    assert repr(reasons) == "{'note': 'text, with numbers in 1 of 3 cells', 'id': 'identifier'}"
    assert [has_levels(why) for why in reasons.values()] == [True, False]
