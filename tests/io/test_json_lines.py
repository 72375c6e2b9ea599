import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clusterkit as ck
from clusterkit.io import arrow, byte_source
from clusterkit.io.formats import rendering
from clusterkit.io.formats.json_lines import JsonRecords
from clusterkit.io.opening import open_table

LINES = [
    '{"id": 12345678901234567890123, "x": 1, "at": {"y": 1.50}, "day": "2024-01-02"}',
    '{"x":2.0,"id":2,"at":{"y":2,"note":"a \\"b\\""},"tags":["é",{"k":"2024-01-02"}]}',
    '{"id":3,"x":null,"at":null}',
    '{"id":4,"x":1e1,"at":{"y":11},"zip":12345}',
    "{ }",
    '{"id":6,"x":11,"at":{"y":12},"zip":"SW1", "vip":true}',
]
FIT = "-k", 2, "--start", "1,1;10,10", "--exclude", "id,zip"
LABELS = [1, 1, None, 2, None, 2]


@pytest.fixture(params=[1 << 20, 50], ids=["one block", "many blocks"])
def pieces(request, monkeypatch):
    monkeypatch.setattr(byte_source, "PIECE_BYTES", request.param)


def labelled(lines, labels):
    return [
        f'{line[:-1]}{"," * (line != "{ }")}"cluster":{json.dumps(label)}}}'
        for line, label in zip(lines, labels, strict=True)
    ]


@pytest.mark.parametrize(
    "saved",
    [
        lambda: "\n".join(LINES).encode(),
        lambda: ("\ufeff\r\n" + " \r\n\r\n ".join(LINES) + "\r\n\r\n").encode(),
        lambda: "\r\n".join(LINES).encode("utf-16"),
        lambda: gzip.compress("\n".join(LINES).encode()),
    ],
)
def test_records_come_back_as_typed(cli, pieces, saved):
    Path("in").write_bytes(saved())
    done = cli("kmeans", "in", *FIT, "--save-model", "m.json")
    assert done.stdout.splitlines() == labelled(LINES, LABELS), done.stderr
    assert ck.load_model("m.json").columns == ["x", "at.y"]
    assert ck.load_model("m.json").centres.tolist() == [[1.5, 1.75], [10.5, 11.5]]
    assert cli("predict", "m.json", "in").stdout == done.stdout


@pytest.mark.parametrize("command", ["kmeans", "predict"])
def test_other_formats_get_every_key_and_digit(cli, pieces, command):
    Path("in").write_text("\n".join(LINES), "utf-8")
    cli("kmeans", "in", *FIT, "--save-model", "m.json")
    call = ("kmeans", "in", *FIT) if command == "kmeans" else ("predict", "m.json", "in")
    for name in "out.csv", "out.parquet", "out.arrow":
        assert not (done := cli(*call, "-o", name)).returncode, done.stderr
    text = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert text["id"].tolist() == ["12345678901234567890123", "2", "3", "4", "", "6"]
    assert text["day"][0] == "2024-01-02"
    assert json.loads(text["tags"][1]) == ["é", {"k": "2024-01-02"}]
    assert text["zip"].tolist() == ["", "", "", "12345", "", "SW1"]
    assert "at" not in text
    table = pq.read_table("out.parquet")
    assert table.equals(pa.ipc.open_file("out.arrow").read_all())
    assert table["x"].to_pylist() == [1, 2, None, 10, None, 11]
    assert table["cluster"].to_pylist() == LABELS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"x":3', "line 4 is not one whole"),
        ("[1]", "line 4 is not one whole"),
        ("{'x':3}", "line 4 is not valid JSON"),
        ('{"x":3}{"x":4}', "line 4 is not valid JSON"),
        ('{"x":"three"}', 'line 4, column "x": "three" is not a number'),
        ('{"x":true}', 'line 4, column "x": "true" is not a number'),
        ('{"x":Infinity}', 'line 4, column "x": '),
    ],
)
def test_a_bad_line_is_named(cli, pieces, line, cause):
    Path("in").write_text("\n".join(['{"x":1}', "", '{"x":2}', line, *['{"x":5}'] * 20]))
    done = cli("kmeans", "in", "-k", 2)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_a_remark_on_top_is_named_and_can_be_skipped(cli):
    Path("in").write_text('# exported\n{"x":1}\n')
    assert "line 1 is not one whole" in cli("kmeans", "in", "-k", 1).stderr
    assert cli("kmeans", "in", "-k", 1, "--skip-rows", 1).stdout == '{"x":1,"cluster":1}\n'


@pytest.mark.parametrize("text", ['[{"x":1}]', '[\n {"x":1}\n]', '{\r\n "x": 1\r\n}'])
def test_other_json_is_refused(cli, text):
    Path("in").write_text(text)
    assert "jq -c" in cli("kmeans", "in", "-k", 1).stderr


def test_a_late_key_is_a_column_and_is_never_repeated(cli, pieces):
    Path("in").write_text('{"x":1}\n' * 20 + '{"x":2,"y":3,"cluster":7}\n' * 2)
    done = cli("kmeans", "in", "-k", 1, "--save-model", "m.json")
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "x": 2,
        "y": 3,
        "cluster": 7,
        "cluster_2": 1,
    }
    assert cli("predict", "m.json", "in").stdout == done.stdout


@pytest.mark.parametrize("note", ["a", 7], ids=["by Arrow", "one by one"])
def test_an_embedding_is_clustered(cli, pieces, note):
    X = np.random.default_rng(0).random((12, 16))
    X[0] = 1
    lines = [json.dumps({"note": note if i % 2 else "b", "e": x.tolist()}) for i, x in enumerate(X)]
    lines = [lines[0].replace("1.0", "1"), *lines[1:], '{"note":"none"}']
    Path("in").write_text("\n".join(lines))
    done = cli("kmeans", "in", "-k", 3, "--save-model", "m.json")
    assert done.stdout.splitlines() == labelled(lines, [*ck.kmeans(X, 3).IDX.tolist(), None])
    assert cli("predict", "m.json", "in").stdout == done.stdout
    assert not cli("predict", "m.json", "in", "-o", "out.parquet").returncode
    assert pq.read_table("out.parquet")["e"].to_pylist() == [*X.tolist(), None]


def test_blocks_that_do_not_fit_in_memory_are_parsed_again(cli, pieces, monkeypatch):
    monkeypatch.setattr("clusterkit.io.formats.json_lines._ROOM", 1 << 60)
    Path("in").write_text("\n".join(LINES), "utf-8")
    assert cli("kmeans", "in", *FIT).stdout.splitlines() == labelled(LINES, LABELS)


@pytest.mark.parametrize(("rows", "every"), [(3000, 1), (15_000, 40)])
def test_keys_that_are_data_share_a_column(cli, rows, every):
    records = [{"x": n % 2, "y": 0.5} for n in range(rows)]
    for n, record in enumerate(records[::every]):
        record[f"key {n}"] = n
    Path("in").write_text("\n".join(lines := list(map(json.dumps, records))))
    with open_table("in") as table:
        assert table.load().names == ["x", "y"]
        assert table.names == ["x", "y", "rare keys"]
    fit = "kmeans", "in", "-k", 2, "--start", "0,0;1,1", "--columns", "x,y"
    done = cli(*fit, "--save-model", "m.json")
    assert done.stdout.splitlines() == labelled(lines, [1, 2] * (len(lines) // 2))
    assert cli("predict", "m.json", "in").stdout == done.stdout
    assert not cli(*fit, "-o", "out.csv").returncode
    assert json.loads(pd.read_csv("out.csv")["rare keys"][7 * every]) == {"key 7": 7}


def test_wide_records_come_many_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(byte_source, "PIECE_BYTES", 4000)
    X = np.random.default_rng(0).integers(2, 99, (60, 400)) + 0.5
    pd.DataFrame(X).to_json(path := tmp_path / "in", orient="records", lines=True)
    with open_table(str(path)) as table:
        assert np.array_equal(table.load().values, X)
        assert len(list(table.blocks())) < 4


def test_a_key_in_one_record_of_many_is_a_column(cli):
    Path("in").write_text('{"x":1}\n' * 200 + '{"x":2,"note":"n"}\n')
    assert not cli("kmeans", "in", "-k", 1, "-o", "out.csv").returncode
    assert Path("out.csv").read_text().splitlines()[-2:] == ["1,,1", "2,n,1"]


def test_pipes(iris_csv, meas):
    def piped(data, *arguments):
        command = [sys.executable, "-m", "clusterkit", *arguments]
        return subprocess.run(command, input=data, capture_output=True, check=True).stdout

    stream = piped(Path(iris_csv).read_bytes(), "kmeans", "-k2", "--output-format", "arrow")
    lines = piped(stream, "fcm", "-c3", "--output-format", "jsonl")
    records = [json.loads(line) for line in piped(lines, "kmeans", "-k4").splitlines()]
    assert [record["cluster"] for record in records] == ck.kmeans(meas, 2).IDX.tolist()
    assert [record["membership_1_2"] for record in records] == ck.fcm(meas, 3).U[0].tolist()
    assert [record["cluster_3"] for record in records] == ck.kmeans(meas, 4).IDX.tolist()


def test_a_format_that_contradicts_the_name_is_refused(cli, iris_csv):
    done = cli("kmeans", iris_csv, "-k", 2, "-o", "x.csv", "--output-format", "jsonl")
    assert (done.returncode, Path("x.csv").exists()) == (2, False)


KINDS = [
    st.integers(-(2**70), 2**70),
    st.integers(-9, 9) | st.floats(allow_nan=False, allow_infinity=False),
    st.text() | st.just("2020-01-01 10:00:00"),
    st.booleans(),
]


@given(st.sampled_from(KINDS).flatmap(lambda kind: st.lists(kind | st.none(), min_size=1)))
def test_both_parsers_read_what_python_does(values):
    text = "".join(json.dumps({"a": {"b": value}}) + "\n" for value in values).encode()
    for parsed in JsonRecords(text, 1, "").parse([]), JsonRecords(text, 1, "").one_by_one:
        read = parsed.column("a.b").to_pylist()
        assert all(a == b or a == str(b) for a, b in zip(read, values, strict=True))


@given(st.lists(st.text() | st.none(), min_size=1), st.text(), st.floats())
def test_what_is_written_reads_back(texts, name, number):
    numbers = arrow.from_numpy(np.full(len(texts), number))
    written = rendering.lines([name, name + "2"], [pa.array(texts, pa.string()), numbers])
    expected = number if np.isfinite(number) else None if np.isnan(number) else str(number)
    assert [json.loads(line) for line in written.splitlines()] == [
        {name: text, name + "2": expected} for text in texts
    ]


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_feather_keeps_its_types(cli, iris_csv, meas, compression):
    frame = pd.read_csv(iris_csv).assign(
        grade=pd.Categorical(np.arange(150) % 3),
        month=pd.period_range("2020-01", periods=150, freq="M"),
        day=pd.date_range("2020-01-01", periods=150, tz="Europe/Paris"),
        pair=[[1.0, np.inf]] * 150,
    )
    frame.to_feather("in", compression=compression, chunksize=7)
    assert not cli("kmeans", "in", "-k", 3, "-o", "out.feather", "--exclude", "pair").returncode
    written = pa.ipc.open_file("out.feather").read_all()
    assert written["cluster"].to_pylist() == ck.kmeans(meas, 3).IDX.tolist()
    assert written.drop_columns("cluster").equals(pa.ipc.open_file("in").read_all())
    done = cli("kmeans", "in", "-k", 3, "--output-format", "jsonl", "--exclude", "pair")
    first = json.loads(done.stdout.splitlines()[0])
    assert (first["grade"], first["month"], first["pair"]) == (0, "2020-01", [1.0, "inf"])


def test_categories_that_differ_between_batches(cli):
    parts = [
        pa.record_batch({"x": np.arange(4e4), "g": pa.array([word] * 40_000).dictionary_encode()})
        for word in "ab"
    ]
    with pa.ipc.new_stream("in", parts[0].schema) as writer:
        for part in parts:
            writer.write_batch(part)
    assert not cli("kmeans", "in", "-k", 1, "-o", "out.arrow").returncode
    assert pd.read_feather("out.arrow")["g"].tolist() == ["a"] * 40_000 + ["b"] * 40_000


def test_a_cut_arrow_file(tmp_path):
    pd.DataFrame({"x": np.arange(99.0)}).to_feather(path := tmp_path / "x")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ck.DataError, match="cannot be read as Arrow"):
        open_table(str(path))


def test_folders_on_dask(cli, iris_csv, meas):
    frame = pd.read_csv(iris_csv)
    Path("in").mkdir()
    frame[:70].to_json("in/a.jsonl.gz", orient="records", lines=True)
    frame[70:].reset_index(drop=True).to_feather("in/b.feather")
    done = cli("kmeans", "in", "-k", 3, "--scheduler", "local", "--threads", 1, "-o", "out")
    assert not done.returncode, done.stderr
    parts = pd.read_json("out/a.jsonl.gz", lines=True), pd.read_feather("out/b.feather")
    assert pd.concat(parts)["cluster"].tolist() == ck.kmeans(meas, 3).IDX.tolist()
