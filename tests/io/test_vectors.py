"""A column of lists is a block of features."""

import io

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clusterkit as ck
from clusterkit.io import list_table
from clusterkit.io.opening import frame_features

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.RemedyWarning")
X = oracle.blobs(0, 60, 20, 3).astype(np.float32)
PRICE = np.arange(60.0) ** 2
EXPECTED = ck.kmeans(X, 3)
FIXED = pa.FixedSizeListArray.from_arrays(X.ravel(), 20)


def table(emb=FIXED):
    return pa.table({"id": range(60), "emb": emb, "price": PRICE, "text": ["a, b", "c"] * 30})


@pytest.mark.parametrize(
    "frame",
    [
        table(),
        table(pa.FixedShapeTensorArray.from_numpy_ndarray(X)),
        pa.concat_tables([table()[:25], table()[25:]]),
        table().to_pandas(),
        pl.from_arrow(table()),
        pl.from_arrow(table(X.tolist())),
    ],
)
def test_an_embedding_stands_alone(frame):
    with pytest.warns(ck.DataWarning, match='"price" .beside an embedding'):
        result = ck.kmeans(frame, 3)
    assert np.array_equal(result.C, EXPECTED.C)
    assert result.columns[::19] == ["emb[1]", "emb[20]"]
    for model, rows in ((result, frame), (result, X), (EXPECTED, frame)):
        assert np.array_equal(model.predict(rows), EXPECTED.IDX)


def test_float32_is_used_in_place():
    values = frame_features(table()[5:]).values
    assert np.shares_memory(values, X)
    assert np.array_equal(values, X[5:])


def test_other_columns_join_it_when_asked_for():
    result = ck.kmeans(table(), 3, columns=["price", "emb"], weights="id", standardize=True)
    expected = ck.kmeans(np.column_stack([PRICE, X]), 3, weights=range(60), standardize=True)
    assert np.array_equal(result.C, expected.C)
    assert np.array_equal(result.predict(table()), expected.IDX)
    assert ck.kmeans(table(), 3, exclude=["emb", "id"]).columns == ["price"]


def test_short_lists_join_the_other_numbers_unless_they_are_tags_or_uneven():
    lists = {"at": [[0.5, 1], [2, 3]], "tags": [[1], [2]], "path": [[0.5], [1, 2]]}
    with pytest.warns(ck.DataWarning, match="tags"):
        result = ck.kmeans(pa.table({**lists, "size": [7.5, 9]}), 1)
    assert (result.columns, result.C.tolist()) == (["at[1]", "at[2]", "size"], [[1.25, 2, 8.25]])
    assert ck.kmeans(pd.DataFrame({"counts": [[1, 2], [3, 6]]}), 1).C.tolist() == [[2, 4]]


def test_a_row_with_no_list_or_a_gap_in_it_is_left_out():
    lists = [None, [None, *X[1, 1:].tolist()], *X[2:].tolist()]
    with pytest.warns(ck.DataWarning, match="2 of 60 rows have missing"):
        result = ck.kmeans(table(lists), 3, columns="emb")
    assert result.IDX.tolist() == [0, 0, *ck.kmeans(X[2:], 3).IDX]


def test_unequal_lengths_and_two_embeddings_are_errors():
    uneven = table([*X[:41].tolist(), X[41, :19].tolist(), *X[42:].tolist()])
    with pytest.raises(ck.DataError, match='row 42, column "emb": the list has 19 numbers where'):
        ck.kmeans(uneven, 3)
    with pytest.raises(ck.DataError, match="has 19 numbers where 20"):
        ck.kmeans(table(), 3, columns="emb").predict(table(X[:, :19].tolist()))
    with pytest.raises(ck.DataError, match='several embeddings, "emb", "other"'):
        ck.kmeans(table().append_column("other", FIXED), 3)


def test_a_short_list_is_written_out(cli):
    pq.write_table(pa.table({"at": [[0.5, 1], [2, 3]]}), "in.parquet")
    assert cli("kmeans", "in.parquet", "-k", 1).stdout.splitlines()[1] == '"[0.5, 1.0]",1'


def test_parquet(cli, monkeypatch):
    monkeypatch.setattr(list_table, "BATCH_CELLS", 300)
    pq.write_table(table(), "in.parquet", row_group_size=25)
    fit = cli("kmeans", "in.parquet", "-k", 3, "--save-model", "m.json")
    expected = table().drop_columns("emb").to_pandas().assign(cluster=EXPECTED.IDX)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(fit.stdout)), expected, check_dtype=False)
    assert cli("predict", "m.json", "in.parquet").stdout == fit.stdout
    for command in (("kmeans", "in.parquet", "-k", 3), ("predict", "m.json", "in.parquet")):
        assert cli(*command, "-o", "out.parquet").returncode == 0
        written = pq.read_table("out.parquet").to_pydict()
        assert written == table().to_pydict() | {"cluster": EXPECTED.IDX.tolist()}
        assert cli(*command, "-o", "out.feather").returncode == 0
        assert cli("predict", "m.json", "out.feather", "-o", "out.jsonl").returncode == 0
        assert np.allclose(np.stack(pd.read_json("out.jsonl", lines=True)["emb"]), X)
        assert cli(*command, "-o", "out.xlsx").returncode == 0
        assert list(pd.read_excel("out.xlsx", engine="openpyxl")) == list(expected)
    assert "price" in cli("kmeans", "in.parquet", "-k", 3, "--emit", "profile").stdout
    pq.write_table(table(), "misnamed.csv")
    assert (
        "lose its embedding" in cli("kmeans", "misnamed.csv", "-k", 3, "-o", "misnamed.csv").stderr
    )
