"""Outputs never destroy or mislabel a file, and stay in step with the input's lines."""

import bz2
import errno
import gzip
import io
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat, savemat

from clusterkit.errors import DataError
from clusterkit.io import byte_source
from clusterkit.io.destination import Destination, Sink
from clusterkit.io.folders import find_parts
from clusterkit.io.formats.typed import MatrixTable
from clusterkit.io.opening import open_table
from clusterkit.io.writing import write_columns, write_rows
from clusterkit.jobs import fitting, job
from clusterkit.support import limits

TABLE = "a,b\n1.5,2\n1,2.5\n8,9.5\n9.5,8\n"


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def during_fit(monkeypatch):
    def arrange(action):
        fit = fitting.fit
        monkeypatch.setattr(fitting, "fit", lambda *args, **kw: (action(), fit(*args, **kw))[1])

    return arrange


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evalclusters f.csv -k 1:2 -o f.csv", "would overwrite INPUT"),
        ("compare f.csv -k 2 -o ./f.csv", "would overwrite INPUT"),
        ("kmeans f.csv -k 2 --emit C -o link.csv", "would overwrite INPUT"),
        ("predict m.json f.csv --emit idx -o f.csv", "would overwrite INPUT"),
        ("kmeans sv/D.csv -k 2 --save sv", "would overwrite INPUT"),
        ("fcm sv/D.csv -c 2 --save sv", "would overwrite INPUT"),
        ("kmeans f.csv -k 2 --save sv -o sv/C.csv", "would overwrite -o"),
        ("kmeans f.csv --start sv/C.csv -o sv/C.csv", "would overwrite --start"),
        ("kmeans f.csv -k 2 --no-output-header -o f.csv", "lose its header"),
        ("kmeans titled.csv -k 2 -o titled.csv", "would overwrite titled.csv and lose"),
        ("predict m.json titled.csv -o titled.csv", "would overwrite titled.csv and lose"),
        ("kmeans f.csv -k 2 -o out.orc", "cannot write a table as .orc"),
        ("kmeans f.csv -k 2 -o out.AVRO", "cannot write a table as .avro"),
        ("kmeans f.csv -k 2 -o x.safetensors", "cannot write a table as .safetensors"),
        ("predict m.json f.csv -o x.fvecs", "cannot write a table as .fvecs"),
        ("evalclusters f.csv -o out.html.gz", "cannot write a table as .html"),
        ("kmeans f.csv -k 2 --emit json -o out.csv", "cannot write JSON as .csv"),
        ("kmeans f.csv -k 2 --save out.h5", "--save takes"),
    ],
)
def test_a_harmful_output_is_refused(cli, arguments, cause):
    Path("f.csv").write_text(TABLE)
    Path("titled.csv").write_text("Survey of May\n\n" + TABLE)
    Path("link.csv").symlink_to("f.csv")
    cli("kmeans", "f.csv", "-k", 2, "--save", "sv", "--save-model", "m.json")
    before, done = contents(), cli(*arguments.split())
    assert (done.returncode, done.stderr.count("\n"), contents()) == (2, 1, before)
    assert cause in done.stderr


def frame():
    return pd.read_csv(io.StringIO(TABLE))


def arrow_bytes(begin, codec=None):
    table, file = pa.table(frame()), io.BytesIO()
    with begin(file, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
        writer.write_table(table)
    return file.getvalue()


def described(content):
    """A file's compression, format and inner compression; and its columns."""
    is_zipped = content.startswith(b"\x1f\x8b")
    content = gzip.decompress(content) if is_zipped else content
    file, codec = io.BytesIO(content), None
    if content.startswith(b"PAR1"):
        table, codec = (
            pq.read_table(file),
            pq.read_metadata(file).row_group(0).column(0).compression,
        )
    elif content.startswith((b"ARROW1", b"\xff")):
        table = (pa.ipc.open_file if content[0] < 255 else pa.ipc.open_stream)(file).read_all()
        codec = b"\x04\x22\x4d\x18" in content, b"\x28\xb5\x2f\xfd" in content
    elif content.startswith(b"{"):
        table = pa.table(pd.read_json(file, lines=True))
    else:
        table = pa.table(pd.read_csv(file, sep=chr(content[1])))
    return (is_zipped, content[:3], codec), table.to_pydict()


OWN_FORMATS = {
    "csv": TABLE.encode,
    "tabs": TABLE.replace(",", "\t").encode,
    "jsonl": lambda: frame().to_json(orient="records", lines=True).encode(),
    "parquet": lambda: frame().to_parquet(),
    "parquet, zstd": lambda: frame().to_parquet(compression="zstd"),
    "parquet, lz4": lambda: frame().to_parquet(compression="lz4"),
    "parquet, bare": lambda: frame().to_parquet(compression=None),
    "arrow": lambda: arrow_bytes(pa.ipc.new_file),
    "arrow, lz4": lambda: arrow_bytes(pa.ipc.new_file, "lz4"),
    "polars, zstd": lambda: pl.DataFrame(frame()).write_ipc(None, compression="zstd").getvalue(),
    "stream, zstd": lambda: arrow_bytes(pa.ipc.new_stream, "zstd"),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", OWN_FORMATS)
def test_an_input_keeps_its_format_whatever_its_name(cli, kind, pack):
    content = pack(OWN_FORMATS[kind]())
    form, columns = described(content)
    for name in ("f", "f.csv", "f.tsv.gz", "f.jsonl", "f.parquet", "f.arrow", "f.xlsx"):
        for command in ("kmeans --start 1,2;9,9 --save-model m.json", "predict m.json"):
            Path(name).write_bytes(content)
            assert not (done := cli(*command.split(), name, "-o", name)).returncode, done.stderr
            assert described(Path(name).read_bytes()) == (form, columns | {"cluster": [1, 1, 2, 2]})


def refused_in_place(cli, during_fit):
    Path("first.csv").write_text("x1,x2\n1,2\n")
    cli("kmeans", "first.csv", "-k", 1, "--save-model", "m.json")
    during_fit(lambda: pytest.fail("the fit began"))
    before, done = contents(), cli("kmeans", "f", "-k", 2, "-o", "f")
    assert (done.returncode, contents()) == (2, before)
    return done.stderr


@pytest.mark.parametrize(
    ("save", "lost"),
    [
        (lambda file: np.save(file, np.eye(2)), "its format"),
        (lambda file: np.savez(file, np.eye(2)), "its format"),
        (lambda file: savemat(file, {"X": np.eye(2)}), "its MATLAB variables"),
        (lambda file: frame().to_excel(file, engine="openpyxl"), "its formulas"),
        (lambda file: pq.write_table(pa.table([[1.5, 2]] * 2, ["a", "a"]), file), "the names"),
    ],
)
def test_a_format_that_is_not_written_is_not_replaced(cli, during_fit, save, lost):
    with open("f", "wb") as file:
        save(file)
    assert f"lose {lost}" in refused_in_place(cli, during_fit)
    before = contents()
    assert (cli("predict", "m.json", "f", "-o", "f").returncode > 0, contents()) == (True, before)


def test_a_new_reader_need_not_protect_its_format(cli, during_fit, monkeypatch):
    Path("f").write_text("some new format")
    monkeypatch.setattr(job, "open_table", lambda name, *rest: MatrixTable(name, np.eye(2), *rest))
    assert "lose its format" in refused_in_place(cli, during_fit)


def test_nor_its_compression(cli, during_fit, monkeypatch):
    def pieces(source, peek=False, size=0):
        content = Path(source.name).read_bytes()
        yield (bz2.decompress(content) if source.name == "f" else content)[: size or None]

    Path("f").write_bytes(bz2.compress(TABLE.encode()))
    monkeypatch.setattr(byte_source.ByteSource, "pieces", pieces)
    assert "lose its compression" in refused_in_place(cli, during_fit)


@pytest.fixture
def awkward_files(cli):
    from PIL import Image

    def arrow_file(name, column):
        table = pa.table({"a": [1.5, 9.5], "odd": column})
        with pa.ipc.new_file(name, table.schema) as writer:
            writer.write_table(table)

    Path("f.csv").write_text(TABLE)
    Path("f.jsonl").write_bytes(OWN_FORMATS["jsonl"]())
    Path("long.csv").write_text(f"a,note\n1,x\n2,{'😀' * 20_000}\n")
    Path("west.csv").write_bytes(b"a,town\n1,Z\xfcrich\n2,Gen\xe8ve\n")
    Path("late.csv").write_bytes(b"a,town\n" + "1,Genève\n".encode() * 99 + b"2,Z\xfcrich\n")
    arrow_file("long.arrow", [["x"], ["y" * 40_000]])
    arrow_file("span.arrow", pa.array([(1, 2, 3)] * 2, pa.month_day_nano_interval()))
    arrow_file("mars.arrow", pa.array([[0], [1]], pa.list_(pa.timestamp("s", "Mars/Olympus"))))
    Image.fromarray(np.eye(4, dtype=np.uint8)).save("p.png")
    os.mkdir("parts")
    frame().to_parquet("parts/a.parquet")
    cli("kmeans", "f.csv", "-k", 2, "--save-model", "m.json")


# A command, with [what is wrong|what the advice puts in its place]; and the advice.
ADVICE = [
    ("kmeans f.csv -k 2 -o x.parquet [--no-output-header|]", "not .parquet; leave it out"),
    ("kmeans f.csv -k 2 -o x.jsonl [--no-output-header|]", "not .jsonl; leave it out"),
    ("kmeans f.jsonl -k 2 [--no-output-header|]", "not .jsonl; leave it out"),
    ("predict m.json f.jsonl [--no-output-header|]", "not .jsonl; leave it out"),
    ("evalclusters f.csv -k 2 -o x.arrow [--no-output-header|]", "leave it out"),
    ("iris --output-format jsonl [--no-output-header|]", "leave it out"),
    ("kmeans f.csv -k 2 -o x.json [--no-output-header|]", "not for JSON; leave it out"),
    ("kmeans f.csv -k 2 --emit json [--output-format csv|]", "not for JSON; leave it out"),
    ("kmeans f.csv -k 2 -o x.xlsx [--output-format csv|]", "leave it out"),
    ("kmeans f.csv -k 2 --output-format tsv -o [x.orc|x.tsv]", "name a .tsv file"),
    ("kmeans f.csv -k 2 --emit json -o [x.csv|x.json]", "name a .json file"),
    ("kmeans f.csv -k 2 [-o|--save] x.mat", "use --save x.mat"),
    ("predict m.json f.csv -o [x.mat|x.csv]", "name a .csv"),
    ("kmeans p.png -k 2 --emit C -o [x.mat|x.xlsx]", "or .xlsx file"),
    ("kmeans f.csv -k 2 --emit C -o [f.csv|x.csv]", "give another name"),
    ("kmeans long.csv -k 2 -o [x.xlsx|x.csv]", "row 3, column 2 has 40,000; write a .csv"),
    ("kmeans long.arrow -k 2 -o [x.xlsx.gz|x.parquet]", "or .parquet file instead"),
    ("kmeans span.arrow -k 2 -o [x.parquet|x.arrow]", "write an .arrow file"),
    ("kmeans mars.arrow -k 2 -o [x.jsonl|x.parquet]", "write Parquet"),
    ("kmeans west.csv -k 2 --names 东,西 -o [x.csv|x.xlsx]", "write a .xlsx"),
    ("kmeans late.csv -k 2 -o x.parquet --encoding [utf-8|cp1252]", "name its --encoding"),
]


@pytest.mark.parametrize(("command", "advice"), ADVICE)
def test_a_refusal_comes_before_the_fit_and_its_advice_works(
    cli, awkward_files, during_fit, command, advice
):
    start, wrong, right, end = re.split(r"[\[|\]]", command)
    fits, before = [], contents()
    during_fit(lambda: fits.append(1))
    done = cli(*(start + wrong + end).split())
    assert (done.returncode > 0, done.stderr.count("\n"), done.stdout) == (True, 1, "")
    assert (advice in done.stderr, fits, contents()) == (True, [], before)
    assert not cli(*(start + right + end).split()).returncode


def test_workers_do_not_ignore_the_header_flag(cli, awkward_files):
    done = cli("kmeans", "parts", "-k", 2, "--scheduler", "local", "-o", "x", "--no-output-header")
    assert "not .parquet; leave it out" in done.stderr


def test_output_flags_on_a_terminal(cli, awkward_files, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    fit = "kmeans", "f.csv", "--start", "1,2;9,9"
    assert cli(*fit, "--no-output-header").stdout.startswith("1.5,2,1\n")
    assert "add -o FILE" in cli(*fit, "--output-format", "parquet").stderr
    assert not cli(*fit, "--output-format", "parquet", "-o", "x").returncode
    assert pq.read_table("x")["cluster"].to_pylist() == [1, 1, 2, 2]


def test_categories_too_many_for_one_arrow_file(cli):
    kind = pa.dictionary(pa.int8(), pa.string())
    with pa.ipc.new_stream("in", pa.schema({"x": pa.float64(), "g": kind})) as writer:
        for letter in "ab":
            levels = pa.array([f"{letter}{i % 100}" for i in range(40_000)], kind)
            writer.write_batch(pa.record_batch({"x": np.arange(4e4) / 7, "g": levels}))
    assert "write an .arrows stream" in cli("kmeans", "in", "-k", 1, "-o", "x.arrow").stderr
    assert not cli("kmeans", "in", "-k", 1, "-o", "x.arrows").returncode


def test_a_redirected_input_is_protected_too(shell, tmp_path):
    (tmp_path / "f.csv").write_text(TABLE)
    assert "would overwrite" in shell("clusterkit kmeans -k 2 --emit C -o f.csv < f.csv").stderr


@pytest.mark.parametrize("name", ["out", "out.txt", "out.k2", "tmp.Xa81"])
def test_a_suffix_that_promises_nothing_takes_csv(cli, name):
    Path("f.csv").write_text(TABLE)
    cli("kmeans", "f.csv", "-k", 2, "-o", name)
    assert Path(name).read_text().startswith("a,b,cluster\n")


def test_the_input_is_closed_before_it_is_replaced(cli, monkeypatch):
    """Windows refuses otherwise."""
    import psutil

    def replace(draft, target):
        assert str(target) not in [file.path for file in psutil.Process().open_files()]
        os.replace(draft, target)

    Path("f.csv").write_text(TABLE)
    cli("kmeans", "f.csv", "-k", 2, "--save-model", "m.json")
    monkeypatch.setattr(Path, "replace", replace)
    cli("kmeans", "f.csv", "-k", 2, "-o", "f.csv")
    cli("predict", "m.json", "f.csv", "-o", "f.csv")
    assert Path("f.csv").read_text().startswith("a,b,cluster,cluster_2\n")


def test_a_closed_pipe_on_windows_is_a_closed_pipe(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(BrokenPipeError), Destination(None).open():
        raise OSError(errno.EINVAL, "Invalid argument")


def rewrite(path, text):
    Path(path).write_text(text)
    os.utime(path, (1, 1))  # a test can be quicker than the file system's clock


def test_rows_are_not_read_back_from_a_rewritten_file(tmp_path):
    (path := tmp_path / "f.csv").write_text(TABLE)
    with open_table(str(path)) as table:
        table.load()
        rewrite(path, TABLE.replace("1", "7"))
        with pytest.raises(DataError, match="changed"):
            write_rows(table, lambda a, b: {"n": np.arange(a, b)}, Sink(io.BytesIO()))


def test_a_matrix_saved_again_during_the_fit_is_an_error(cli, during_fit):
    np.save("x.npy", np.arange(40_000.0).reshape(-1, 2))
    during_fit(lambda: np.save("x.npy", np.eye(2)))
    done = cli("kmeans", "x.npy", "-k", 2, "--emit", "idx", "--save", "sv")
    assert (done.returncode, done.stdout, os.listdir()) == (1, "", ["x.npy"])
    assert "x.npy changed" in done.stderr


@pytest.mark.parametrize(("output", "status"), [("f.csv", 1), ("out.csv", 0)])
def test_a_new_file_under_the_inputs_name_is_left_alone(cli, during_fit, output, status):
    Path("f.csv").write_text(TABLE)
    Path("new.csv").write_text("newer")
    during_fit(lambda: os.replace("new.csv", "f.csv"))
    assert cli("kmeans", "f.csv", "-k", 2, "-o", output).returncode == status
    assert Path("f.csv").read_text() == "newer"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-k 20000 --save x.mat", "2 GB"),
        ("-k 3 --save x.json", "cells of D"),
        ("--start 1;2;3 --emit json", "cells of D"),
        ("-k 2000 --truth name -q", "--truth class"),
    ],
)
def test_limits_are_checked_before_the_fit(cli, during_fit, monkeypatch, arguments, cause):
    monkeypatch.setattr(limits, "MATRIX_CELLS", 50_000)
    Path("f.csv").write_text("name,a\n" + "".join(f"n{i},{i}.5\n" for i in range(20_000)))
    during_fit(lambda: pytest.fail("the fit began"))
    done = cli("kmeans", "f.csv", *arguments.split())
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (1, 1, True)


def test_a_saved_folder_holds_one_run_and_spares_other_files(cli):
    Path("f.csv").write_text(TABLE)
    os.mkdir("sv")
    Path("sv/U.csv").write_text("mine")
    for _ in range(2):
        cli("kmeans", "f.csv", "-k", 2, "--save", "sv")
    assert Path("sv/U.csv").read_text() == "mine"
    cli("fcm", "f.csv", "-c", 2, "--save", "sv")
    assert sorted(os.listdir("sv")) == ["IDX.csv", "U.csv", "center.csv", "obj_fcn.csv"]


def test_a_hang_up_leaves_no_draft(cli):
    Path("f.csv").write_text(TABLE)
    cli("kmeans", "f.csv", "-k", 2, "--save-model", "m.json")
    command = [sys.executable, "-m", "clusterkit", "predict", "m.json", "-o", "out.csv"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        # This returns only once the command has read far enough to be writing.
        process.stdin.write(b"a,b\n" + b"1.5,2.5\n" * 600_000)
        process.stdin.flush()
        assert list(Path().glob(".*.part"))
        process.send_signal(signal.SIGHUP)
        assert process.wait(30) == 128 + signal.SIGHUP
    assert sorted(os.listdir()) == ["f.csv", "m.json"]


@given(st.lists(st.booleans(), max_size=200).filter(any))
def test_held_lines_keep_their_places(is_row):
    numbers = np.cumsum(is_row)
    held, file = numbers[~np.array(is_row)], io.BytesIO()
    write_columns(
        sum(is_row), lambda a, b: {"n": np.arange(a, b) + 1}, Sink(file), placeholders=held
    )
    expected = [str(n) if row else '""' for n, row in zip(numbers, is_row, strict=True)]
    assert file.getvalue().decode().split() == ["n", *expected]


def test_every_output_by_position_keeps_a_place_for_an_empty_row(cli):
    Path("f.csv").write_text("a,b\n1.5,2\n,\n1,2.5\n8,9.5\n9.5,8\n")
    fit = ["kmeans", "f.csv", "--start", "1,2;9,9"]
    labels = cli(*fit, "--emit", "idx", "--save", "sv", "--save-model", "m.json").stdout
    assert labels.split() == ["cluster", "1", '""', "1", "2", "2"]
    assert labels == cli("predict", "m.json", "f.csv", "--emit", "idx").stdout
    assert labels == Path("sv/IDX.csv").read_text()
    assert cli(*fit, "--emit", "D").stdout.split()[2] == ","
    fields = json.loads(cli(*fit, "--emit", "json", "--silhouette").stdout)
    assert (fields["IDX"], fields["D"][1]) == ([1, None, 1, 2, 2], [None, None])
    assert fields["silhouette"][1] is None
    cli("fcm", "f.csv", "-c", 2, "--save", "f.mat")
    assert np.isnan(loadmat("f.mat")["U"]).tolist() == [[False, True, False, False, False]] * 2


def test_parts_are_found_with_their_keys(tmp_path):
    names = [
        "n=2/order_date=20200101/a.csv",
        "n=10/order_date=20200102/a.csv",
        "n=__HIVE_DEFAULT_PARTITION__/order_date=20200103/a.csv",
    ]
    root = tmp_path / "_above" / "above=1"
    for name in (*names, "_temporary/0/a.csv", ".staging/a.csv", "n=2/_a.csv", "_SUCCESS"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for source in (root, root / "**" / "*.csv"):
        parts = find_parts(str(source))
        assert [part.name for part in parts] == names
        np.testing.assert_equal([part.keys.values["n"] for part in parts], [2, 10, np.nan])
        assert parts[0].keys.left_out == {"order_date": "dates"}
    assert [part.name for part in find_parts(str(root / "*" / "_a.csv"))] == ["n=2/_a.csv"]
