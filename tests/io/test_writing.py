"""Rows written back, results alone, and files written whole or not at all."""

import csv
import gzip
import io
import os
import sys
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.io import loadmat

from clusterkit.errors import DataError, OptionError, OutputError
from clusterkit.io import byte_source
from clusterkit.io.destination import Destination, Sink, save_mat
from clusterkit.io.opening import open_table
from clusterkit.io.writing import stream_rows, write_columns, write_rows
from clusterkit.options import ColumnRequest


def sliced(**columns):
    return lambda start, stop: {name: np.array(all_)[start:stop] for name, all_ in columns.items()}


TWO_ROWS = sliced(cluster=[2, 0], membership_1=[0.1, np.nan])


def label(folder, content, output="out", results=TWO_ROWS):
    (folder / "in").write_bytes(content)
    with open_table(str(folder / "in")) as table, Destination(folder / output).open() as sink:
        table.load()
        write_rows(table, results, sink)
    return (folder / output).read_bytes()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            b'Title\n\n"id",r,a\n00019,NA, 1.50\n\n7,"x\n""y""",NA',
            b'"id",r,a,cluster,membership_1\n00019,NA, 1.50,2,0.1\n7,"x\n""y""",NA,,\n',
        ),
        (
            b"a;t\r\n1,5;caf\xe9\r\n2;x\r\n",
            b"a;t;cluster;membership_1\r\n1,5;caf\xe9;2;0,1\r\n2;x;;\r\n",
        ),
        (b'a,b\n"1,5",1\n2,3\n', b'a,b,cluster,membership_1\n"1,5",1,2,"0,1"\n2,3,,\n'),
        (b"1  2\n3  4\n", b"x1 x2 cluster membership_1\n1  2 2 0.1\n3  4 NaN NaN\n"),
        (b"a,b\nu,1,2\nv,3,4\n", b",a,b,cluster,membership_1\nu,1,2,2,0.1\nv,3,4,,\n"),
        (b"a,t\n1\n2,x\n", b"a,t,cluster,membership_1\n1,,2,0.1\n2,x,,\n"),
        (b"a,cluster\n1,1\n2,1\n", b"a,cluster,cluster_2,membership_1_2\n1,1,2,0.1\n2,1,,\n"),
    ],
)
def test_rows_come_back_as_typed(tmp_path, content, expected):
    assert label(tmp_path, content) == expected


def test_the_suffix_chooses_the_format(tmp_path):
    content = b'id,n,a,t\n00019,1,1.5,"x,y"\n00020,NA,2,NA\n'
    assert gzip.decompress(label(tmp_path, content, "out.TSV.gz")).splitlines()[1:] == [
        b"00019\t1\t1.5\tx,y\t2\t0.1",
        b"00020\tNA\t2\tNA\t\t",
    ]
    stored = label(tmp_path, content, "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {
        "id": ["00019", "00020"],
        "n": [1, None],
        "a": [1.5, 2.0],
        "t": ["x,y", "NA"],
        "cluster": [2, None],
        "membership_1": [0.1, None],
    }
    assert label(tmp_path, stored, "back.csv").splitlines()[1] == b'00019,1,1.5,"x,y",2,0.1,2,0.1'
    with pytest.raises(OptionError, match="ods"):
        Destination(tmp_path / "out.ods").check_table()


def test_results_alone():
    def written(n, results):
        write_columns(n, results, Sink(file := io.BytesIO()))
        return file.getvalue()

    assert written(3, sliced(cluster=[1, 0, 2])) == b'cluster\n1\n""\n2\n'
    assert written(1, sliced(m=["a,b"], best=[True], x=[1 / 3])) == (
        b'm,best,x\n"a,b",true,0.3333333333333333\n'
    )
    assert written(0, sliced(x=[])) == b"x\n"


def test_streaming_writes_before_the_input_ends(monkeypatch):
    monkeypatch.setattr(byte_source, "PIECE_BYTES", 4096)
    content = b"b,a\n" + b"1,2\n" * 200_000 + b"3,oops\n"
    pipe, file, read_so_far = io.BytesIO(content), io.BytesIO(), []
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))

    def assign(values, first_row):
        read_so_far.append(pipe.tell())
        assert table.locate(first_row) == f"standard input, line {first_row + 2}"
        return {"cluster": values[:, 0].astype(int)}

    with open_table("-") as table, pytest.raises(DataError, match='line 200002, column "a"'):
        stream_rows(table, ColumnRequest(exact=("a", "b")), len, assign, Sink(file))
    assert read_so_far[0] < len(content) / 2
    assert file.getvalue().startswith(b"b,a,cluster\n1,2,2\n1,2,2\n")


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "full"), OutputError)],
)
def test_a_failure_leaves_the_earlier_file(tmp_path, failure, seen):
    def fail(start, stop):
        raise failure

    (tmp_path / "out").write_text("earlier")
    with pytest.raises(seen):
        label(tmp_path, b"1,2\n3,4\n", results=fail)
    assert (tmp_path / "out").read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]


def test_writing_onto_the_input_through_a_link(tmp_path):
    (tmp_path / "in").touch(0o600)
    (tmp_path / "link").symlink_to("in")
    assert label(tmp_path, b"1,2\n3,4\n", "link").endswith(b"1,2,2,0.1\n3,4,,\n")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "in").stat().st_mode & 0o777 == 0o600


def test_destinations_are_checked_at_once(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "out.csv"):
        with pytest.raises(OutputError, match="cannot write"):
            Destination(path)
    with Destination(os.devnull).open() as sink:
        sink.write(b"x")


def test_save_mat(tmp_path):
    save_mat(Destination(tmp_path / "r.mat"), {"IDX": np.ones(3), "C": np.eye(2)})
    assert loadmat(tmp_path / "r.mat")["IDX"].shape == (3, 1)


NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
TEXTS = st.text("ab é€,;|\t\"'\r\n#", max_size=8).map("t{}".format)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    rows=st.lists(st.tuples(NUMBERS, TEXTS, NUMBERS), max_size=12),
    delimiter=st.sampled_from(",;\t| "),
    decimal=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quote_all=st.booleans(),
    header=st.booleans(),
    pack=st.sampled_from([bytes, gzip.compress]),
    piece=st.sampled_from([7, 1 << 20]),
)
@example([(0.0, "t,\r,;", 0.0)], " ", ",", "\n", "utf-8", False, False, bytes, 7)
def test_any_table_in_any_dialect_reads_back_equal(
    rows, delimiter, decimal, newline, encoding, quote_all, header, pack, piece
):
    def typed(cell):
        text = repr(cell).replace(".", decimal) if isinstance(cell, float) else cell
        special = {'"', "\r", "\n", delimiter, "\t" if delimiter == " " else ""}
        return '"' + text.replace('"', '""') + '"' if quote_all or special & set(text) else text

    rows = [(0.5, "t", -12.25), *rows]  # this row proves the decimal mark
    lines = [("a", "name", "b")] * header + rows
    text = "".join(delimiter.join(map(typed, line)) + newline for line in lines)
    stdin, file = io.TextIOWrapper(io.BytesIO(pack(text.encode(encoding)))), io.BytesIO()
    with (
        mock.patch.object(sys, "stdin", stdin),
        mock.patch.object(byte_source, "PIECE_BYTES", piece),
        open_table(None) as table,
    ):
        values = table.load().values
        write_rows(table, sliced(copy=values[:, 0]), Sink(file))
    assert values.tolist() == [[a, b] for a, _, b in rows]
    written = io.StringIO(file.getvalue().decode(encoding), newline="")
    back = list(csv.reader(written, delimiter=delimiter))[1:]
    assert [(float(line[3].replace(",", ".")), line[1]) for line in back] == [r[:2] for r in rows]
