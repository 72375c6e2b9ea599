"""From any format to any other, a cell that was not clustered reads back as it went in.

Other libraries write the inputs and read the outputs.
"""

import csv
import datetime as dt
import gzip
import io
import json
import math
import uuid
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape
from python_calamine import CalamineWorkbook
from scipy.io import savemat

from clusterkit.io import byte_source
from clusterkit.io.numerals import MISSING_MARKS

ROWS = 4
X = [1.5, 2.5, 8.5, 9.5]
COMMANDS = {
    "kmeans": ("kmeans", "in", "--columns", "1", "--start", "1;9"),
    "fcm": ("fcm", "in", "--columns", "1", "--start", "1;9"),
    "predict": ("predict", "m.json", "in"),
}

SPELLINGS = (
    "0 7 -3 007 -007 +49 1.1 1.10 5.0 .5 5. +1.5 12E3 1e-5 1.5E3 1e999 1e-999 inf Nan NA ? 0x1F "
    "9007199254740993 12345678901234567890 0.10000000000000001 1234567890123456.7 "
    "0.12345678901234567890123"
)
NUMERALS = st.sampled_from(SPELLINGS.split())
WORDS = st.sampled_from(["", " 7 ", "=1+1", "_x0041_", "<r>&amp;</r>", "true", "2024-02-30", "1,5"])
TEXTS = WORDS | st.text("ab é€😀,;|\t\"'\r\n#\\_\x01\x7f\u2028\uffff", max_size=6)
INTEGERS = st.integers(-(2**63), 2**63 - 1) | st.integers(-99, 99)
MOMENTS = st.datetimes(dt.datetime(1970, 1, 1), dt.datetime(2037, 1, 1))
DAYS = MOMENTS.map(dt.datetime.date)
IN_TEXT = [NUMERALS, TEXTS, INTEGERS.map(str), st.floats(allow_nan=False).map(repr)]
IN_JSON = [
    NUMERALS | TEXTS,
    st.integers(-(2**70), 2**70),
    st.floats(allow_nan=False, allow_infinity=False),
    st.booleans(),
    MOMENTS.map(str),
    st.lists(TEXTS, max_size=2),
    st.lists(INTEGERS, max_size=2),
]


def decimals(digits, places):
    whole = st.integers(1 - 10**digits, 10**digits - 1) | st.integers(10**15, 10**16 - 1)
    return whole.map(lambda n: Decimal(f"{n}e-{places}"))


RECORD = pa.struct({"n": pa.int64(), "day": pa.date32(), "raw": pa.binary()})
IN_ARROW = {
    pa.string(): NUMERALS | TEXTS,
    pa.large_string(): TEXTS,
    pa.string_view(): TEXTS,
    pa.int64(): INTEGERS,
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float64(): st.floats(),
    pa.float32(): st.floats(width=32),
    pa.bool_(): st.booleans(),
    pa.null(): st.none(),
    pa.decimal128(16, 0): decimals(16, 0),
    pa.decimal128(38, 9): decimals(38, 9),
    pa.date32(): DAYS,
    pa.time64("us"): st.times(),
    pa.timestamp("us"): MOMENTS,
    pa.timestamp("us", "Asia/Kolkata"): MOMENTS.map(lambda t: t.replace(tzinfo=dt.UTC)),
    pa.duration("us"): st.timedeltas(dt.timedelta(-9), dt.timedelta(9)),
    pa.binary(): st.binary(max_size=4),
    pa.binary_view(): st.binary(max_size=4),
    pa.binary(2): st.binary(min_size=2, max_size=2),
    pa.uuid(): st.uuids(),
    pa.dictionary(pa.int8(), pa.string()): NUMERALS | TEXTS,
    pa.dictionary(pa.int32(), pa.binary()): st.binary(max_size=2),
    pa.list_(pa.string()): st.lists(TEXTS | st.none(), max_size=2),
    pa.large_list(pa.list_(pa.float64())): st.lists(st.lists(st.floats(), max_size=2), max_size=2),
    pa.list_(pa.decimal128(20, 2)): st.lists(decimals(20, 2), max_size=2),
    RECORD: st.fixed_dictionaries({"n": INTEGERS, "day": DAYS, "raw": st.binary(max_size=2)}),
    pa.map_(pa.int64(), pa.string()): st.lists(st.tuples(INTEGERS, TEXTS), max_size=2),
}


def column(cells):
    return st.lists(cells, min_size=ROWS, max_size=ROWS)


def some(kinds):
    return st.tuples(*(column(cells) for cells in kinds))


def typed(kind):
    return column(IN_ARROW[kind] | st.none()).map(partial(pa.array, type=kind))


def named(columns):
    return {"x1": X} | {f"c{j}": cells for j, cells in enumerate(columns)}


def save_text(columns, delimiter=",", pack=bytes):
    text, table = io.StringIO(), named(columns)
    csv.writer(text, delimiter=delimiter).writerows([table, *zip(*table.values(), strict=True)])
    Path("in").write_bytes(pack(text.getvalue().encode()))
    return "--header", "--delimiter", delimiter, "--decimal", ".", "--encoding", "utf-8"


def save_json(columns):
    table = named(columns)
    records = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    Path("in").write_text("".join(json.dumps(record) + "\n" for record in records))


def save_workbook(columns):
    book, table = openpyxl.Workbook(), named(columns)
    for row in [list(table), *zip(*table.values(), strict=True)]:
        book.active.append(row)
    book.save("in")
    return "--header", "--decimal", "."


def save_arrow(begin, columns):
    table = pa.table(named(columns))
    with begin("in", table.schema) as writer:
        writer.write_table(table, 3)


def save_matrix(save, columns):
    with open("in", "wb") as file:
        save(file, np.column_stack([X, *columns]))


def save_arff(columns):
    lines = (f"{x},{n!r},{word}\n" for x, n, word in zip(X, *columns, strict=True))
    kinds = "@attribute x1 real\n@attribute c0 real\n@attribute c1 {007,1.10,1.1}\n"
    Path("in").write_text(f"@relation r\n{kinds}@data\n{''.join(lines)}")


FINITE = st.floats(allow_nan=False, allow_infinity=False)
TEXT_COLUMNS, ARROW_COLUMNS = some([NUMERALS] * 5 + IN_TEXT), st.tuples(*map(typed, IN_ARROW))
INPUTS = {
    "csv": (TEXT_COLUMNS, save_text),
    "tsv": (TEXT_COLUMNS, partial(save_text, delimiter="\t")),
    "csv.gz": (TEXT_COLUMNS, partial(save_text, delimiter=";", pack=gzip.compress)),
    "xlsx": (some([NUMERALS, NUMERALS, st.text("a é,\"\n'").map("t{}".format)]), save_workbook),
    "jsonl": (some(cells | st.none() for cells in IN_JSON), save_json),
    "parquet": (ARROW_COLUMNS, partial(save_arrow, pq.ParquetWriter)),
    "arrow": (ARROW_COLUMNS, partial(save_arrow, pa.ipc.new_file)),
    "arrows": (ARROW_COLUMNS, partial(save_arrow, pa.ipc.new_stream)),
    "npy": (some([st.floats()] * 2), partial(save_matrix, np.save)),
    "mat": (some([st.floats()]), partial(save_matrix, lambda f, M: savemat(f, {"M": M}))),
    "arff": (some([FINITE, st.sampled_from(["007", "1.10", "1.1"])]), save_arff),
}


def read_text(path, delimiter=","):
    with (gzip.open if path.endswith(".gz") else open)(
        path, "rt", encoding="utf-8", newline=""
    ) as f:
        return list(csv.reader(f, delimiter=delimiter))[1:]


def strict_json(text):
    return json.loads(text, parse_float=Decimal, parse_constant=pytest.fail)


def read_json(path):
    return [list(strict_json(line).values()) for line in Path(path).read_bytes().splitlines()]


def read_workbook(path):
    rows = list(openpyxl.load_workbook(path)["rows"].values)[1:]
    rows = [[unescape(c) if isinstance(c, str) else c for c in row] for row in rows]
    second = (
        CalamineWorkbook.from_path(path)
        .get_sheet_by_name("rows", load_merged_cells=False)
        .to_python()[1:]
    )
    for row, other in zip(rows, second, strict=True):
        # Calamine undoes the escapes below _x0100_ alone.
        other = [c.replace("_xFFFF_", "\uffff") if isinstance(c, str) else c for c in other]
        assert ["" if c is None else c for c in row] == other
    return rows


def rows_of(table):
    return [list(row.values()) for row in table.to_pylist()]


OUTPUTS = {
    "csv": read_text,
    "tsv": partial(read_text, delimiter="\t"),
    "csv.gz": read_text,
    "jsonl": read_json,
    "xlsx": read_workbook,
    "parquet": lambda path: rows_of(pq.read_table(path)),
    "arrow": lambda path: rows_of(pa.ipc.open_file(Path(path).read_bytes()).read_all()),
    "arrows": lambda path: rows_of(pa.ipc.open_stream(Path(path).read_bytes()).read_all()),
}
FROM_TEXT = {
    bool: {"true": True, "false": False}.get,
    int: int,
    float: float,
    Decimal: Decimal,
    bytes: bytes.fromhex,
    uuid.UUID: uuid.UUID,
    dt.date: dt.date.fromisoformat,
    dt.time: dt.time.fromisoformat,
    dt.datetime: dt.datetime.fromisoformat,
    dt.timedelta: lambda count: dt.timedelta(microseconds=int(count)),
    list: strict_json,
    dict: strict_json,
}


def is_same(cell, back, is_text=False):
    """`is_text` if the input has no types, so that a numeral may become a number."""
    if cell in (None, b"") or cell != cell:
        return back in (None, "", cell) or (cell != cell and math.isnan(float(back)))
    if isinstance(cell, str):
        if back is None:
            return not cell or (is_text and cell.strip() in MISSING_MARKS)
        if back == cell or not is_text:
            return back == cell
        if isinstance(back, str):  # a sheet has no number for a long integer
            return back == cell.strip() and len(back) > 15
        # A double printed with more digits than it needs is still that double.
        digits = len(Decimal(cell).normalize().as_tuple().digits)
        long = f"{float(back):.{digits - 1}e}" if type(back) is not int else back
        return Decimal(cell) in (Decimal(str(back)), Decimal(long))
    if isinstance(back, str):
        back = FROM_TEXT[float if isinstance(cell, np.float32) else type(cell)](back)
    if isinstance(cell, dict):
        return list(cell) == list(back) and is_same(list(cell.values()), list(back.values()))
    if isinstance(cell, list | tuple):
        return len(cell) == len(back) and all(map(is_same, cell, back, strict=True))
    if isinstance(cell, float | np.float32):
        return cell == type(cell)(back)
    return cell == (Decimal(repr(back)) if isinstance(back, float) else back)


def cells_of(column):
    if not isinstance(column, pa.Array):
        return column
    is_single = column.type == pa.float32()
    return [np.float32(c) if is_single and c is not None else c for c in column.to_pylist()]


@pytest.fixture
def model(cli):
    Path("first.csv").write_text("x1\n1\n9\n")
    assert not cli("kmeans", "first.csv", "--start", "1;9", "--save-model", "m.json").returncode


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("source", INPUTS)
@settings(max_examples=4)
@given(data=st.data())
def test_every_pair_of_formats(cli, model, source, command, data):
    columns = data.draw(INPUTS[source][0])
    flags = INPUTS[source][1](columns) or ()
    is_text, expected = "--header" in flags, [X, *map(cells_of, columns), [1, 1, 2, 2]]
    for suffix, read in OUTPUTS.items():
        done = cli(*COMMANDS[command], *flags, "-o", f"out.{suffix}")
        assert not done.returncode, done.stderr
        keeps_semicolons = ";" in flags and suffix.startswith("csv")
        rows = read(f"out.{suffix}", *";" * keeps_semicolons)
        for cells, found in zip(expected, zip(*rows, strict=True), strict=False):
            for cell, back in zip(cells, found, strict=True):
                assert is_same(cell, back, is_text), (suffix, cells, found)


def written(cli, text, command="kmeans"):
    Path("in").write_text(text)
    assert not (done := cli(*COMMANDS[command], "-o", "out.parquet")).returncode, done.stderr
    return pq.read_table("out.parquet").to_pydict()


@pytest.mark.parametrize("command", ["kmeans", "predict"])
@pytest.mark.parametrize("piece", [8, 1 << 20], ids=["in several blocks", "in one"])
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ("1.10 1.1", None),
        ("2 1.10", None),
        ("12000 12E3", None),
        ("-007 7", None),
        ("9007199254740993 0.5", None),
        ("1234567890123456.7 0.5", None),
        ("1e-999 1", None),
        ("Nan 1", None),
        ("1.10 2.25", [1.1, 2.25]),
        ("5.0 2.25", [5.0, 2.25]),
        ("1e-05 1.5E3", [1e-5, 1500.0]),
        ("9007199254740993 NA", [9007199254740993, None]),
        ("1.000000000000000056e-01 0.10000000000000001", [0.1, 0.1]),
    ],
)
def test_codes_stay_text(cli, model, monkeypatch, command, piece, cells, numbers):
    monkeypatch.setattr(byte_source, "PIECE_BYTES", piece)
    first, second = cells.split()
    table = written(cli, f"x1,c\n1.10,{first}\n9.1,{second}\n", command)
    assert table["x1"] == [1.1, 9.1]  # padded too, but clustered
    assert repr(table["c"]) == repr(numbers or [first, second])


def test_codes_with_a_decimal_comma(cli):
    table = written(cli, "x1;a;b\n1,5;1,10;1,25\n9,5;1,1;2,50\n")
    assert (table["a"], table["b"]) == (["1,10", "1,1"], [1.25, 2.5])


def test_the_spelling_of_typed_cells(cli):
    cells = {
        "id": pa.array([uuid.UUID(int=255)], pa.uuid()),
        "raw": [b"\x9fl"],
        "pair": [[1.0, np.inf, np.nan]],
        "who": [{"name": "é", "since": dt.date(2020, 1, 2)}],
    }
    pq.write_table(pa.table({"x": [1.5]} | cells), "in")
    assert cli("kmeans", "in", "-k", 1, "--columns", "x").stdout.splitlines()[1] == (
        '1.5,00000000-0000-0000-0000-0000000000ff,9f6c,"[1.0, ""inf"", null]",'
        '"{""name"": ""é"", ""since"": ""2020-01-02""}",1'
    )


@pytest.mark.parametrize("suffix", OUTPUTS)
def test_what_polars_writes(cli, suffix):
    kinds = {"kind": pl.Categorical, "size": pl.Enum(["b", "a"]), "tags": pl.List(pl.Categorical)}
    cells = {"kind": ["a", None, "b", "a"], "size": list("abab"), "tags": [["a"], [], None, ["b"]]}
    frame = pl.DataFrame({"x1": X} | cells, schema_overrides=kinds)
    frame.write_ipc("in")
    assert not cli(*COMMANDS["kmeans"], "-o", f"out.{suffix}").returncode
    rows = [row[:-1] for row in OUTPUTS[suffix](f"out.{suffix}")]
    assert is_same(frame.rows(), rows)
    if read := {"parquet": pl.read_parquet, "arrow": pl.read_ipc}.get(suffix):
        assert read(f"out.{suffix}").drop("cluster").schema == frame.schema


@pytest.mark.parametrize("suffix", ["parquet", "arrows"])
@pytest.mark.parametrize("command", ["kmeans", "predict"])
def test_metadata_is_kept(cli, model, command, suffix):
    field = pa.field("x1", pa.float64(), nullable=False, metadata={"unit": "cm"})
    notes = {b"source": b"invented", b"org.apache.spark.sql.parquet.row.metadata": b"{}"}
    pq.write_table(pa.table([X], schema=pa.schema([field], notes)), "in")
    cli(*COMMANDS[command], "-o", path := f"out.{suffix}")
    schema = pq.read_schema(path) if suffix == "parquet" else pa.ipc.open_stream(path).schema
    assert schema.metadata == {b"source": b"invented"}
    assert schema.field(0).equals(field, check_metadata=True)


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(4), pd.RangeIndex(2, 10, 2, name="id"), pd.Index(list("abcd"))]
)
@pytest.mark.parametrize(
    "labels", [["x", "n"], [7, 8], pd.MultiIndex.from_arrays([["a"] * 2, [1, 2]])]
)
def test_pandas_gets_its_frame_back(cli, index, labels):
    frame = pd.DataFrame({"x": X, "n": pd.array([1, None, 3, 4], "Int64")}, index)
    frame.set_axis(labels, axis=1).to_parquet("in")
    assert not cli(*COMMANDS["kmeans"], "-o", "out.parquet").returncode
    back = pd.read_parquet("out.parquet")
    assert back.pop("cluster").tolist() == [1, 1, 2, 2]
    pd.testing.assert_frame_equal(back.set_axis(frame.columns, axis=1), frame)


@pytest.mark.parametrize("suffix", OUTPUTS)
def test_a_wide_table_in_short_blocks(cli, monkeypatch, suffix):
    monkeypatch.setattr(byte_source, "PIECE_BYTES", 2000)
    rows = [
        [i % 2 * 8 + 1, *(f"{'t' * (j % 3 == 0)}{i * j}" for j in range(30))] for i in range(600)
    ]
    Path("in").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    assert not cli(*COMMANDS["kmeans"], "--no-header", "-o", f"out.{suffix}").returncode
    expected = [[*map(str, row), str(i % 2 + 1)] for i, row in enumerate(rows)]
    assert [list(map(str, row)) for row in OUTPUTS[suffix](f"out.{suffix}")] == expected
