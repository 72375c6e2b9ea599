"""Every kind of DataFrame, and the files that keep types, follow the same rules."""

import io
import struct

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.chart import BarChart
from scipy.io import savemat

import clusterkit as ck
from clusterkit.errors import DataError, OptionError
from clusterkit.io import arrow
from clusterkit.io.opening import frame_features, frame_matrix, open_table
from clusterkit.options import ColumnRequest, ReadOptions

DATA = {
    "id": [900, 1, 901, 2],
    "town": ["a", "b", "a", "b"],
    "a": [0.0, 1, 10, 11],
    "b": [20, 21, 0, 1],
    "new": [True, False, True, True],
}


class RandomStream:
    def __init__(self, data):
        self.table = pa.table(data)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


KINDS = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, RandomStream]


def load(path, request=None, **options):
    with open_table(str(path), ReadOptions(**options)) as table:
        return table.load(request)


def texts(path, column):
    with open_table(str(path)) as table:
        at = table.names.index(column)
        return [cell for make in table.blocks() for cell in arrow.to_strings(make().text(at))]


@pytest.mark.parametrize("kind", KINDS)
def test_columns_go_by_name(kind):
    with pytest.warns(ck.DataWarning, match=r'left out "id" \(identifier\);') as caught:
        result = ck.kmeans(kind(DATA), 2)
    assert caught[0].filename == __file__
    assert list(result.columns) == ["a", "b", "new"]
    assert sorted(result.C.tolist()) == [[0.5, 20.5, 0.5], [10.5, 0.5, 1]]
    backwards = dict(reversed(DATA.items()))
    assert result.model.predict(kind(backwards)).tolist() == result.IDX.tolist()
    values, names = frame_matrix(kind(backwards), ["a", "b"])
    assert (values.T.tolist(), names) == ([DATA["a"], DATA["b"]], ["a", "b"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_no_warning_of_what_the_caller_chose(kind):
    assert list(ck.kmeans(kind(DATA), 2, exclude=["id"], weights="a").columns) == ["b", "new"]
    assert list(ck.kmeans(kind(DATA), 2, columns=[3]).columns) == ["a"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_of_lists_is_warned_of(kind):
    with pytest.warns(ck.DataWarning, match='"vector"'):
        ck.kmeans(kind({"a": [1.5, 2.5], "vector": [[1, 2], [3, 4]]}), 2)


@pytest.mark.parametrize("kind", [pd.Series, pl.Series, lambda v: pa.chunked_array([v])])
def test_a_lone_column_is_a_vector(kind):
    assert sorted(ck.kmeans(kind(DATA["a"]), 2).C.ravel()) == [0.5, 10.5]


def test_polars_types():
    frame = pl.DataFrame(DATA).with_columns(pl.col("town").cast(pl.Categorical)).drop("id")
    assert frame_features(frame, ColumnRequest(truth="town")).truth.tolist() == [0, 1, 0, 1]
    assert list(ck.kmeans(frame, 2, weights=frame["a"]).columns) == ["b", "new"]


@pytest.mark.parametrize("sparse", [False, True])
def test_dummies_are_features(sparse):
    dummies = pd.get_dummies(pd.DataFrame(DATA)[["a", "town"]], sparse=sparse)
    assert frame_features(dummies).values.tolist() == [[0, 1, 0], [1, 0, 1], [10, 1, 0], [11, 0, 1]]


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, 0, 1], [2019, 2020, 7]])
@pytest.mark.parametrize("order", [[2, 1, 0], [1, 0, 2], [0, 1, 2]])
def test_integer_labels(labels, order):
    frame = pd.DataFrame([[0.0, 20, 5], [1, 21, 5], [10, 0, 5], [11, 1, 6]], columns=labels)
    result = ck.kmeans(frame, 2)
    assert result.model.predict(frame.iloc[:, order]).tolist() == result.IDX.tolist()


def test_parquet_from_pandas(tmp_path):
    path = tmp_path / "t.parquet"
    frame = pd.DataFrame(
        {
            "a": [1.5, 2.5, 9],
            "month": pd.period_range("2020-01", periods=3, freq="M"),
            "grade": pd.Categorical([1, 2, 1]),
        },
        pd.Index([1990, 1987, 1990], name="year"),
    )
    frame.to_parquet(path)
    assert load(path).names == frame_features(frame).names == ["a"]
    assert texts(path, "month") == ["2020-01", "2020-02", "2020-03"]
    frame.index = pd.RangeIndex(10, 4, -2, name="step")
    frame.to_parquet(path, row_group_size=2)
    assert load(path).names == ["a"]
    assert texts(path, "step") == ["10", "8", "6"]


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        ("UTC", ["2020-01-01 12:00:00.000Z", "", "2020-07-01 12:00:00.000Z"]),
        ("America/St_Johns", ["2020-01-01 08:30:00.000-0330", "", "2020-07-01 09:30:00.000-0230"]),
        ("+01:00", ["2020-01-01 13:00:00.000+0100", "", "2020-07-01 13:00:00.000+0100"]),
    ],
)
def test_time_zones(tmp_path, zone, expected):
    times = pa.array([1577880000_000, None, 1593604800_000], pa.timestamp("ms", zone))
    pq.write_table(pa.table({"at": times}), tmp_path / "t.parquet")
    assert texts(tmp_path / "t.parquet", "at") == expected


def test_hidden_sheets_and_charts(tmp_path):
    path, book = tmp_path / "book.xlsx", openpyxl.Workbook()
    for row in range(9):
        book.active.append([row + 0.5, 2.5])
    book.active.sheet_state = "hidden"
    book.create_sheet("Data").append([7.5])
    book.create_chartsheet("Chart").add_chart(BarChart())
    book.active = 1
    book.save(path)
    assert load(path).values.tolist() == load(path, sheet="1").values.tolist() == [[7.5]]
    assert load(path, sheet="Sheet").values.shape == (9, 2)
    with pytest.raises(OptionError, match='no worksheet "Chart"'):
        load(path, sheet="Chart")
    with open_table(str(path)) as table:
        assert table.loses == "its other sheets"


ARFF = """% Ann, Bob
@RELATION t
@attribute 'größe x' numeric
@attribute y integer
@attribute day date "yyyy-MM-dd"
@attribute class {0, 1}
@attribute town {Köln, Bonn}
@data
1.5,2,2020-01-31,0,Köln
% a remark
?,3,?,1,?
"""


def test_arff(tmp_path):
    path = tmp_path / "t"
    path.write_text(ARFF, "utf-8")
    features = load(path)
    assert features.names == ["größe x", "y"]
    np.testing.assert_array_equal(features.values, [[1.5, 2], [np.nan, 3]])
    assert dict(features.left_out) == {"day": "dates", "class": "categories", "town": "categories"}
    assert texts(path, "town") == ["Köln", ""]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{Köln, Bonn}", "string", "string"),
        ("1.5,2,", "{0 1.5,", "sparse"),
        ("1.5", "x", "as ARFF"),
    ],
)
def test_arff_that_cannot_be_read(tmp_path, old, new, cause):
    (tmp_path / "t").write_text(ARFF.replace(old, new), "utf-8")
    with pytest.raises(DataError, match=cause):
        load(tmp_path / "t")


def element(kind, data):
    return struct.pack("=II", kind, len(data)) + data + bytes(-len(data) % 8)


def test_mat_with_objects(tmp_path):
    def flags(kind):
        return element(6, struct.pack("=II", kind, 0))

    matrix, storage_class, object_class = 14, 9, 17
    sizes = element(5, struct.pack("=ii", 1, 8))
    storage = element(matrix, flags(storage_class) + sizes + element(1, b"") + element(2, bytes(8)))
    names = b"".join(element(1, name) for name in (b"T", b"MCOS", b"table"))
    table = element(matrix, flags(object_class) + names + storage)
    path = tmp_path / "x.mat"
    for variables in ({"X": np.eye(2)}, {}):
        savemat(file := io.BytesIO(), variables)
        path.write_bytes(file.getvalue()[:128] + table + file.getvalue()[128:] + storage)
        if variables:
            assert load(path).values.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(DataError, match="no numeric matrix"):
        load(path)
