"""A column of lists is a block of features."""

import io
import json
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clusterkit as ck
from clusterkit.io import lists
from clusterkit.io.opening import frame_features, read_matrix
from clusterkit.options import ColumnRequest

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


ROUNDED = X.astype(float).round(3)
LABELS = ck.kmeans(ROUNDED, 3).IDX.tolist()


def spark(x, is_sparse):
    places = np.flatnonzero(x).tolist()
    if is_sparse:
        return {"type": 0, "size": len(x), "indices": places, "values": x[places].tolist()}
    return {"type": 1, "size": None, "indices": None, "values": x.tolist()}


AS_TEXT = {
    "python": lambda x: str(x.tolist()),
    "compact": lambda x: json.dumps(x.tolist(), separators=(",", ":")),
    "numpy": str,
    "repr": repr,
    "scalars": lambda x: str(list(x)),
    "postgres": lambda x: "{" + ",".join(map(str, x)) + "}",
    "bare": lambda x: " ".join(map(str, x)),
    "object": lambda x: json.dumps({"index": 0, "embedding": x.tolist()}),
}
WRAPPED = {
    "list": lambda x: [x.tolist()],
    "objects": lambda x: [{"index": 0, "embedding": x.tolist()}],
    "text": AS_TEXT["python"],
    "items as text": lambda x: list(map(str, x)),
    "beside tags": lambda x: [{"tags": ["a"], "embedding": x.tolist()}],
}


@pytest.mark.parametrize("mark", ",\t;")
@pytest.mark.parametrize("form", AS_TEXT)
def test_an_embedding_as_text(cli, monkeypatch, form, mark):
    monkeypatch.setattr("clusterkit.io.byte_source.PIECE_BYTES", 2000)
    cells = [*map(AS_TEXT[form], ROUNDED), ""]
    words = ["Total", "median", *["a word"] * 59]
    frame = pd.DataFrame({"word": words, "score": np.arange(61) / 4, "emb": cells})
    frame.to_csv("in.csv", sep=mark, index=False)
    fit = cli("kmeans", "in.csv", "-k", 3, "--save-model", "m.json")
    assert "summary" not in fit.stderr
    written = pd.read_csv(io.StringIO(fit.stdout), sep=mark, keep_default_na=False, dtype=str)
    assert written["cluster"].tolist() == [*map(str, LABELS), ""]
    assert written["emb"].tolist() == cells
    assert cli("predict", "m.json", "in.csv").stdout == fit.stdout


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("columns", [["emb"], ["word", "emb"]])
def test_lists_tell_the_header_where_no_number_does(tmp_path, index, header, columns):
    frame = pd.DataFrame({"word": "a word", "emb": ROUNDED.tolist()})[columns]
    frame.to_csv(path := tmp_path / "in.csv", index=index, header=header)
    values, names = read_matrix(str(path))
    assert np.array_equal(values, ROUNDED)
    assert (names and names[0]) == ("emb[1]" if header else None)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize("form", WRAPPED)
def test_an_embedding_in_a_wrapping(cli, form, suffix):
    frame = pd.DataFrame({"score": np.arange(61) / 4, "emb": [*map(WRAPPED[form], ROUNDED), None]})
    frame.to_parquet("in.parquet")
    frame.to_json("in.jsonl", orient="records", lines=True)
    fit = cli("kmeans", f"in.{suffix}", "-k", 3, "--emit", "idx", "--save-model", "m.json")
    assert fit.stdout.split()[1:] == [*map(str, LABELS), '""']
    assert cli("predict", "m.json", f"in.{suffix}", "--emit", "idx").stdout == fit.stdout
    np.testing.assert_array_equal(frame_features(frame).values, [*ROUNDED, [np.nan] * 20])


def test_a_row_of_group_names_over_an_embedding(tmp_path):
    text = pd.DataFrame({"score": 0.5, "emb": ROUNDED.tolist()}).to_csv(index=False)
    (path := tmp_path / "in.csv").write_text("Values,\n" + text)
    assert np.array_equal(read_matrix(str(path))[0], ROUNDED)


def test_sparks_vectors():
    rows = ROUNDED * (ROUNDED > 0)
    vectors = [*(spark(x, at % 3) for at, x in enumerate(rows)), None]
    features = frame_features(pa.table({"score": np.arange(61) / 4, "features": vectors}))
    np.testing.assert_array_equal(features.values, [*rows, [np.nan] * 20])
    vectors[4] = {"type": 0, "size": 20, "indices": [20], "values": [1.0]}
    with pytest.raises(ck.DataError, match=r"row 5.*indices"):
        frame_features(pa.table({"features": vectors}))


def test_bytes_are_an_embedding_but_other_whole_numbers_may_be_tokens():
    whole = np.clip(X * 9, -99, 99).astype(np.int8)
    assert np.array_equal(frame_features(table(list(whole))).values, whole)
    with pytest.raises(ck.DataError, match="lists of 20 whole numbers"):
        frame_features(table(whole.tolist()))
    tokens = [list(range(16 + row)) for row in range(60)]
    assert frame_features(table(tokens)).names == ["price"]
    assert len(frame_features(table().append_column("tokens", [whole.tolist()])).names) == 20


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([str(np.arange(2000) / 7)] * 2, "line 2.*cut short"),
        (["(20,[1,3],[0.5,1.5])"] * 2, "line 2.*sparse vector"),
        ([str(x.tolist()) for x in ROUNDED[:4]] + ["failed"], "line 6.*not a list"),
        ([str(x.tolist()) for x in ROUNDED[:4]] + ["[0.5]"], "line 6.*has 1 numbers"),
    ],
)
def test_a_stray_number_is_never_clustered_in_place_of_faulty_lists(tmp_path, cells, cause):
    pd.DataFrame({"score": 0.5, "emb": cells}).to_csv(path := tmp_path / "in.csv", index=False)
    with pytest.raises(ck.DataError, match=cause):
        ck.kmeans(path, 1)
    assert ck.kmeans(path, 1, exclude="emb").columns == ["score"]


def test_sparse_vectors_in_json_are_refused(cli):
    records = ({"score": 0.5, "v": spark(x * (x > 0), True)} for x in ROUNDED)
    Path("in").write_text("\n".join(map(json.dumps, records)))
    assert "sparse vectors" in cli("kmeans", "in", "-k", 1).stderr
    assert not cli("kmeans", "in", "-k", 1, "--columns", "score").returncode


def test_a_missing_mark_counts_within_a_list(tmp_path):
    pq.write_table(pa.table({"at": [[0.5, -999], [2, 3]]}), path := tmp_path / "in.parquet")
    with pytest.warns(ck.DataWarning, match="1 of 2 rows"):
        assert ck.kmeans(path, 1, na=-999).C.tolist() == [[2, 3]]


def test_a_short_list_is_written_out(cli):
    pq.write_table(pa.table({"at": [[0.5, 1], [2, 3]]}), "in.parquet")
    assert cli("kmeans", "in.parquet", "-k", 1).stdout.splitlines()[1] == '"[0.5, 1.0]",1'


def test_parquet(cli, monkeypatch):
    monkeypatch.setattr(lists, "BATCH_CELLS", 300)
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
    cli("kmeans", "misnamed.csv", "-k", 3, "-o", "misnamed.csv")
    assert pq.read_table("misnamed.csv").to_pydict() == written


def test_a_column_of_lists_is_no_weights():
    frame = pa.table({"at": [[0.5, 1], [2, 3], [4, 5]], "size": [7.5, 9, 1]})
    with pytest.raises(ck.DataError, match="name another for weights="):
        ck.kmeans(frame, 1, weights="at")


@pytest.mark.parametrize(("scale", "is_warned"), [(1, True), (1e9, False)])
def test_a_list_is_judged_as_its_items_would_be(scale, is_warned):
    codes = np.random.default_rng(0).permutation(60) * 1001 + 10_000
    items, kinds = X[:, :2].astype(float) * scale, ["a", "b"] * 30
    request = ColumnRequest(categorical="kind")
    listed = frame_features(pa.table({"kind": kinds, "at": items.tolist(), "q": codes}), request)
    spread = {"kind": kinds, "at[1]": items[:, 0], "at[2]": items[:, 1], "q": codes}
    expected = frame_features(pa.table(spread), request)
    assert listed.names == expected.names == ["kind=a", "kind=b", "at[1]", "at[2]", "q"]
    assert np.array_equal(listed.values, expected.values)
    assert listed.warnings == expected.warnings
    assert bool(listed.warnings) == is_warned
