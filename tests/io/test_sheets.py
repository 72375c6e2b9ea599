"""`-o FILE.xlsx`, as openpyxl reads it."""

import csv
import io
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

from clusterkit.io.formats import sheets

TEXTS = ["=1+1", "{=A1}", "http://example.com", "<r><t>x</t></r>", "<r>&</r>", "@a", " é "]


def cells(path, title):
    return [list(row) for row in openpyxl.load_workbook(path)[title].values]


@pytest.fixture
def table(cli):
    with open("in.csv", "w", newline="", encoding="utf-8") as file:
        rows = [[f"{j:03}", text, 10**17 + j, j // 4 * 9 + j / 10] for j, text in enumerate(TEXTS)]
        csv.writer(file).writerows([["code", "=note", "card", "x"], *rows])
    return "in.csv", "--columns", "x", "--start", "0;9"


def test_text_stays_text(cli, table):
    assert cli("kmeans", *table, "--names", "=A1,007", "-o", "out.xlsx").returncode == 0
    book = openpyxl.load_workbook("out.xlsx")
    assert book.sheetnames == ["rows", "profile"]
    kinds = {cell.data_type for sheet in book for row in sheet for cell in row}
    assert kinds == {"s", "n", "b"}
    header, *rows = cells("out.xlsx", "rows")
    assert header == ["code", "=note", "card", "x", "cluster", "cluster_name"]
    assert rows[0] == ["000", "=1+1", str(10**17), 0, 1, "=A1"]
    assert rows[6][3:] == [9.6, 2, "007"]
    assert [row[1] for row in rows] == TEXTS
    cli("kmeans", *table, "--emit", "profile", "-o", "profile.csv")
    profile = pd.read_excel("out.xlsx", "profile", engine="openpyxl", dtype={"used": "boolean"})
    pd.testing.assert_frame_equal(profile, pd.read_csv("profile.csv", dtype={"used": "boolean"}))
    assert 'read sheet "rows"' in cli("kmeans", "out.xlsx", "--columns", "x", "-k", 2).stderr


def test_how_the_sheets_look(cli, table):
    cli("kmeans", *table, "-o", "out.xlsx")
    rows, profile = openpyxl.load_workbook("out.xlsx")
    assert (rows.freeze_panes, profile.freeze_panes, rows.dimensions) == ("A2", "A2", "A1:E8")
    assert [cell.alignment.horizontal for cell in rows[1]] == ["left"] * 3 + ["right"] * 2
    assert all(cell.font.b and cell.border.bottom.style == "thin" for cell in rows[1])
    assert [rows.column_dimensions[letter].width for letter in "ABCDE"] == [9, 21, 21, 9, 10]
    assert {cell.number_format for cell in rows["D"]} == {"General"}
    assert [cell.number_format for cell in profile["E"][1:4]] == ["General", "0.000", "0.000"]


def book_of(*tables):
    sheets.write(file := io.BytesIO(), tables)
    return file


def test_any_sheet_can_come_first_with_looks_of_its_own():
    def look(row, column, value):
        return sheets.Look("0%") if (row, column) == (1, 0) else sheets.rounded(row, column, value)

    parts = [[pa.array([1234.5])], [pa.array([0.25, 1e-5])]]
    book = openpyxl.load_workbook(
        book_of(sheets.Sheet("first", ["a"], parts, look), sheets.Sheet("second", [], parts))
    )
    assert (book.active.title, book["second"].freeze_panes) == ("first", None)
    assert [cell.number_format for cell in book["first"]["A"][1:]] == ["#,##0", "0%", "0.0E+00"]
    assert list(book["second"].values) == [(1234.5,), (0.25,), (1e-5,)]


def test_the_last_column_of_a_sheet():
    file = book_of(sheets.Sheet("s", [], [[pa.array([j]) for j in range(sheets.MOST_COLUMNS)]]))
    sheet = openpyxl.load_workbook(file)["s"]
    assert [sheet[f"{name}1"].value for name in ("Z", "AA", "AAA", "XFD")] == [25, 26, 702, 16383]
    assert max(member.extract_version for member in zipfile.ZipFile(file).infolist()) == 20


@given(
    st.lists(st.sampled_from(["_", "_x0041", "\0", "\r", "\ufffe", "]]>", "&lt;", " "]), min_size=1)
)
def test_escapes_do_not_run_together(pieces):
    text = "".join(pieces)
    file = book_of(sheets.Sheet("s", [text], [[pa.array([text])]]))
    assert [unescape(cell) for (cell,) in cells(file, "s")] == [text, text]


def test_other_commands_write_one_sheet(cli, table):
    cli("fcm", *table, "--save-model", "m.json", "--emit", "center", "-o", "c.xlsx")
    assert cells("c.xlsx", "center")[0] == ["x"]
    cli("predict", "m.json", "in.csv", "-o", "new.xlsx")
    assert cells("new.xlsx", "rows")[1][:5] == ["000", "=1+1", str(10**17), 0, 1]
    cli("evalclusters", *table[:3], "-k", "2:3", "-o", "k.xlsx")
    assert [row[0] for row in cells("k.xlsx", "summary")] == ["k", 2, 3]


@pytest.mark.parametrize(
    ("command", "limit", "most"),
    [("kmeans", "MOST_ROWS", 7), ("kmeans", "MOST_COLUMNS", 4), ("fcm", "MOST_COLUMNS", 6)],
)
def test_too_large_a_table_is_refused_before_the_fit(cli, table, monkeypatch, command, limit, most):
    monkeypatch.setattr(sheets, limit, most)
    done = cli(command, *table, "-o", "out.xlsx")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "a sheet holds" in done.stderr
    assert not Path("out.xlsx").exists()


def test_nothing_is_cut_or_overwritten(cli, table):
    Path("long.csv").write_text(f"x,note\n1,a\n2,{'b' * 40_000}\n")
    assert "row 3, column 2 has 40,000" in cli("kmeans", "long.csv", "-k", 2, "-o", "o.xlsx").stderr
    assert not Path("o.xlsx").exists()
    pd.DataFrame({"x": [1, 2, 9]}).to_excel("own.xlsx", index=False)
    assert "would overwrite" in cli("kmeans", "own.xlsx", "-k", 2, "-o", "own.xlsx").stderr
