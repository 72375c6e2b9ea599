"""Delimited text as people save it."""

import gzip
import io
import os
import subprocess
import sys

import numpy as np
import pytest

from clusterkit import native
from clusterkit.errors import DataError, LimitError, OptionError
from clusterkit.io import byte_source
from clusterkit.io.opening import open_table, read_matrix
from clusterkit.options import ColumnRequest, ReadOptions
from clusterkit.support import limits
from clusterkit.support.memory import Workspace

NAN = np.nan
CLEAN = "a,b\n1.5,2\n3,-4.25\n5,6\n"
VALUES = [[1.5, 2], [3, -4.25], [5, 6]]


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture(params=["arrow", "kernel"])
def load(save, request, monkeypatch):
    monkeypatch.setattr(native, "pays", lambda *_: request.param == "kernel")

    def load(content, request=None, **options):
        with open_table(save(content), ReadOptions(**options)) as table:
            return table.load(request)

    return load


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(byte_source, "PIECE_BYTES", 512)


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": "  a    b\n 1.5   2 \n 3\t-4.25\n 5     6\n",
    "decimal commas": "a;b\n1,5;2\n3;-4,25\n5;6\n",
    "quoted decimal commas": 'a,b\n"1,5",2\n3,"-4,25"\n5,6\n',
    "decimal commas and spaces": "a b\n1,5 2\n3 -4,25\n5 6\n",
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Sales, by region, 2024, draft\n\n" + CLEAN,
    "padded title": "Report,\n,\n" + CLEAN,
    "export details": "Source,CRM\nExported,2024-01-31\n\n" + CLEAN,
    "comments": "# made by hand\na,b\n# one, two\n1.5,2\n3,-4.25\n#note\n5,6\n",
    "many comments": "# note\n" * 1000 + CLEAN,
    "header as a comment": "# a b\n1.5 2\n3 -4.25\n5 6\n",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": 'a,b\n\n1.5,2\n,\n  \n3,-4.25\n"",""\n5,6\n,\n\n',
    "units row": "a,b\n(kg),(cm)\n1.5,2\n3,-4.25\n5,6\n",
    "units for some": "a,b\nkg,-\n1.5,2\n3,-4.25\n5,6\n",
    "group row": "n,size,\nname,a,b\nx,1.5,2\ny,3,-4.25\nz,5,6\n",
    "total row": "n,a,b\nx,1.5,2\ny,3,-4.25\nz,5,6\nTotal,9.5,3.75\n",
    "subtotal": "n,a,b\nx,1.5,2\nSubtotal,1.5,2\ny,3,-4.25\nz,5,6\n",
    "footer": CLEAN + "\nSource: the shop\n",
    "repeated header": "a,b\n1.5,2\na,b\n3,-4.25\n5,6\n",
    "r row names": '"a" "b"\n"1" 1.5 2\n"2" 3 -4.25\n"3" 5 6\n',
    "pandas index": ",a,b\n0,1.5,2\n1,3,-4.25\n2,5,6\n",
    "two trailing delimiters": "a,b\n1.5,2,,\n3,-4.25,,\n5,6,,\n",
    "doubled tabs": "a\t\tb\n1.5\t2\n3\t\t-4.25\n5\t6\n",
    "trailing delimiters": "a,b\n1.5,2,\n3,-4.25,\n5,6,\n",
    "last cell left off": "a,b,note\n1.5,2\n3,-4.25,late\n5,6\n",
    "spaces round cells": 'a , b, c\n 1.5 , 2, "x, y"\n3, "-4.25", z\n5, 6, z\n',
    "line breaks in quotes": 'a,t,b\n1.5,"x\n1,2,3\n""y""",2\n3,z,-4.25\n5,z,6\n',
    "inch marks": 'a,t,b\n1.5,5" nail,2\n3,"Big" Al,-4.25\n5,"x,y",6\n',
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "currency and percent": "a,b\n1.5%,$2\n3%,-$4.25\n5%,$6\n",
    "earlier results": "a,b,cluster,membership_1_2\n1.5,2,1,.5\n3,-4.25,2,.1\n5,6,1,.2\n",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(load, form):
    features = load(SAME_TABLE[form])
    assert features.names == ["a", "b"]
    assert features.values.tolist() == VALUES


@pytest.mark.parametrize(
    ("content", "names", "values"),
    [
        ("1,2\n3,4\n", ["x1", "x2"], [[1, 2], [3, 4]]),
        ("1, 2\n3, 4\n", ["x1", "x2"], [[1, 2], [3, 4]]),
        ("Route 66,5\nRoute 7,6\n", ["x2"], [[5], [6]]),
        (
            "gene,0,10,60\ng,.1,.2,.3\nh,.4,.5,.6\n",
            ["0", "10", "60"],
            [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]],
        ),
        ("gene,1 h,2 h\ng,1,2\nh,4,5\n", ["1 h", "2 h"], [[1, 2], [4, 5]]),
        ("# of items,b\n1,2\n", ["# of items", "b"], [[1, 2]]),
        (".5,.2,cluster\n1,2,1\n3,4,2\n", [".5", ".2"], [[1, 2], [3, 4]]),
        ("7\n8\n", ["x1"], [[7], [8]]),
        ("u,NA,NA\nv,1,2\nw,3,4\n", ["x2", "x3"], [[NAN, NAN], [1, 2], [3, 4]]),
        ('body mass\n""\n8\n9\n', ["body mass"], [[NAN], [8], [9]]),
        ("n,2019,2020\nu,1,2\nv,3,4\n", ["2019", "2020"], [[1, 2], [3, 4]]),
        (
            "2019,2020\n2001,2005\n1999,2003\n",
            ["x1", "x2"],
            [[2019, 2020], [2001, 2005], [1999, 2003]],
        ),
        ("0,1\n" + ".5,.25\n" * 10, ["0", "1"], [[0.5, 0.25]] * 10),
        ("a,a,a_2\n1,2,3\n", ["a", "a_3", "a_2"], [[1, 2, 3]]),
        ('a,b\n"1,234",.5\n"1,234,567",1\n', ["a", "b"], [[1234, 0.5], [1234567, 1]]),
        ("a;b\n1.234,5;1\xa0000\n1.234;2\n", ["a", "b"], [[1234.5, 1000], [1234, 2]]),
        (
            "a,b\nNA,?\n#N/A,null\n1,inf\n,2\n",
            ["a", "b"],
            [[NAN, NAN], [NAN, NAN], [1, np.inf], [NAN, 2]],
        ),
        ("n,a\nTotal,1\nMale,2\nTotal,3\n", ["a"], [[1], [2], [3]]),
        ("größe,b\n1,2\n".encode("cp1252"), ["größe", "b"], [[1, 2]]),
    ],
)
def test_names_and_values(load, content, names, values):
    features = load(content)
    assert features.names == names
    np.testing.assert_array_equal(features.values, values)


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("a;b\n1,234;2\n", {"decimal": ","}, [[1.234, 2]]),
        ("a;b\n1,234;2\n", {"decimal": "."}, [[1234, 2]]),
        ("a\n1,5\n2,5\n", {"decimal": ","}, [[1.5], [2.5]]),
        ("1,2\n3,4\n", {"header": True}, [[3, 4]]),
        ("9,9\r\n\r\n1,2\r\n", {"skip_rows": 2}, [[1, 2]]),
        ("1:2\n3:4\n", {"delimiter": ":"}, [[1, 2], [3, 4]]),
        ("1\t2\n", {"delimiter": "tab"}, [[1, 2]]),
        ("a,b\n-999.0,-\n1,2\n", {"na": ("-999", "-")}, [[NAN, NAN], [1, 2]]),
        ("漢,b\n1,2\n".encode("sjis"), {"encoding": "sjis"}, [[1, 2]]),
    ],
)
def test_options(load, content, options, values):
    np.testing.assert_array_equal(load(content, **options).values, values)


@pytest.mark.parametrize(
    "options", [{"delimiter": "ab"}, {"decimal": ";"}, {"skip_rows": -1}, {"encoding": "klingon"}]
)
def test_malformed_options(options):
    with pytest.raises(OptionError):
        ReadOptions(**options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b\nx,y\n", "no numeric column"),
        ("a,b\n1,2\n3,4.O\n5,6\n", 'line 3, column "b": "4.O" is not a number.*exclude="b"'),
        ("n,x\nann,oops\nbob,2\ncy,4\n", 'line 2, column "x": "oops"'),
        ("a,b\n1,oops\n2,2\n3,4\n", 'line 2, column "b": "oops"'),
        ("a,b\n-,-\n2,2\n3,4\n", 'line 2, column "a": "-"'),
        ("4.O,1\n3,4\n5,6\n", 'line 1, column "x1": "4.O"'),
        ("a,b\n1,2\n3,12 kg\n5,6\n", 'line 3, column "b": "12 kg"'),
        ("a,b\n1,$2\n3,€4\n5,$6\n", 'line 3, column "b": "€4"'),
        ("a,b\n1,(2)\n3,(4)\n", 'line 2, column "b"'),
        ("a;b\n1,234;2\n5;6\n", 'line 2, column "a".*decimal='),
        ("a;b\n1,5;2,5\n3.5;6\n", 'line 3, column "a".*decimal='),
        ("a\n1,5\n2,5\n", "line 1.*decimal="),
        ("a,b\n1,2\n3\n5,6\n", "line 3: the table has 2 columns but this row has 1"),
        ("a,b\n1,2,3\n3,4\n5,6\n", "line 2: the table has 2 columns but this row has 3"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1: the table has 3"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote is never closed"),
        (gzip.compress(CLEAN.encode())[:-6], "cut short"),
        (CLEAN.encode("utf-16-le"), "encoding="),
    ],
)
def test_what_cannot_be_read_is_named(load, content, message):
    with pytest.raises(DataError, match=message) as caught:
        load(content)
    assert "\n" not in str(caught.value)


def test_what_was_skipped_is_noted(load):
    features = load("Title\n\n" + SAME_TABLE["total row"])
    assert features.notes == ["skipped the text above line 3"]
    assert features.warnings == ["skipped line 7, which sums up other rows"]
    assert "line 7, which is the sum of other rows" in load("1,2\n" * 6 + "6,12\n").warnings[0]


@pytest.mark.usefixtures("small_blocks")
def test_late_rows_count_as_much_as_early_ones(load):
    with pytest.raises(DataError, match='line 5002, column "b"'):
        load("a,b\r\n" + "1,2\r\n" * 5000 + "3,12 kg")
    with pytest.raises(DataError, match='line 2, column "b"'):
        load("a,b\n" + "1,n.d.\n" * 1000 + "1,2\n" * 2000)
    features = load("a,b,c\n" + "1,,7\n" * 1000 + "1,2,x\n" * 2000)
    assert features.names == ["a", "b"]
    assert np.isnan(features.values[:, 1]).sum() == 1000


@pytest.mark.usefixtures("small_blocks")
def test_locate_gives_the_physical_line(save):
    with open_table(save("Title\n\nt,a\n" + '"x\ny",1\n\n' * 500)) as table:
        table.load()
        assert table.locate(400, "a").endswith('t.csv, line 1204, column "a"')


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.usefixtures("small_blocks")
def test_standard_input(monkeypatch, pack):
    content = pack(b"a,b\n" + b"1,2\n" * 50_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    with open_table(None) as table:
        assert table.load().values.shape == (50_000, 2)
        assert table.locate(49_999) == "standard input, line 50001"


def test_a_pipe_with_a_name():
    reading, writing = os.pipe()
    os.write(writing, CLEAN.encode())
    os.close(writing)
    values, names = read_matrix(f"/dev/fd/{reading}")
    os.close(reading)
    assert (values.tolist(), names) == (VALUES, ["a", "b"])


def test_values_past_the_budget_are_mapped(save):
    workspace = Workspace()
    workspace.fits = lambda size: False
    with open_table(save(CLEAN), workspace=workspace) as table:
        values = table.load(ColumnRequest(columns="b,a")).values
    assert isinstance(values.base, np.memmap)
    assert values[:, ::-1].tolist() == VALUES


@pytest.mark.parametrize("top", [b"", b"1,2\n" * 1000])
def test_limits(load, top):
    with pytest.raises(LimitError, match="columns"):
        load(top + b"1," * limits.COLUMNS + b"1\n")
    with pytest.raises(LimitError, match="bytes in one line"):
        load(gzip.compress(top) + gzip.compress(b"1" * limits.LINE_BYTES, 1) * 64)


def test_plain_csv_imports_nothing_heavy(save):
    script = (
        "import sys, numpy; from clusterkit.io.opening import *\n"
        "from clusterkit.io.destination import *; from clusterkit.io.writing import *\n"
        "table = open_table(sys.argv[1]); table.load(ColumnRequest(truth='t'))\n"
        "with Destination(None).open() as sink:\n"
        "    write_rows(table, lambda a, z: {'u': numpy.full(z - a, numpy.nan)}, sink)\n"
        "assert not {'pandas', 'scipy', 'numba', 'pyarrow.compute'} & set(sys.modules)"
    )
    path = save('a,b,t\n1,NA,"x ""y"""\n2,3%,z\n')
    subprocess.run([sys.executable, "-c", script, path], check=True, capture_output=True)


def test_a_space_after_each_comma_is_not_the_delimiter(save):
    with open_table(save("1, 2\n3, 4\n")) as table:
        assert (table.style.delimiter, table.style.decimal) == (",", ".")


def test_the_decimal_mark_may_be_proven_far_into_a_file_of_long_rows(load):
    amounts = ["1,234"] * 3000
    amounts[1500] = "1,234.50"
    text = "note,a\n" + "".join(f'{"x" * 400},"{amount}"\n' for amount in amounts)
    assert load(text).values[[0, 1500], 0].tolist() == [1234, 1234.5]
