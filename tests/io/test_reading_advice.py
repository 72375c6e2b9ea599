"""Where a message about the input offers a flag or a command, that works."""

import json
import re
import shlex
import shutil
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.sparse import save_npz
from sklearn.datasets import load_svmlight_file

CLEAN = "a,b\n1.5,2\n3,4\n5,6\n"
TOKENS = "".join(json.dumps({"s": n / 3, "t": [n] * 16}) + "\n" for n in range(4))
CODES = "".join(f"{n * 7919 % 30011},{n % 3}.5,u\n" for n in range(1, 31))
# A flag with its value, if the message gives one.
OFFERED = re.compile(
    r"--(?:no-)?header\b(?! and)|--(?:na|exclude|columns|decimal|encoding|skip-rows) "
    r"(?!or |and |too)(?:'[^']*'|[.,](?= |$)|[^\s;]*[^\s;,])"
)


def offers(done):
    return [shlex.split(found) for found in OFFERED.findall(" ".join(done.stderr.split()))]


@pytest.mark.parametrize(
    ("content", "given", "count"),
    [
        (CLEAN + "7,n.d.\n", "", 2),
        (CLEAN + "7,not  done\n", "", 1),
        (CLEAN + f"7,{'very ' * 20}long\n", "", 1),
        ("a\n1\n2\n-\n", "", 1),
        ('a,"b, in kg",c\n1,2,3\n4,5,6\n7,?!,x\n', "--exclude c", 2),
        ("a,b,\n1,2,\n2,1,\n8,1,9.5\n9,8,\n", "", 1),
        ("a;b\n1,234;2\n5;6\n", "", 3),
        ("a;b\n1.234;2\n5;6\n", "", 2),
        ("a\n1,5\n2,5\n", "", 1),
        ("900,500,70\n1,3,2\n2,1,2\n3,2,1\n", "", 1),
        ("0,1,2\n150,152,149\n160,155,151\n900,920,950\n", "", 1),
        ("# Invented data\n1.5 2\n3 4\n", "", 1),
        (CODES, "", 1),
        ("lot,a,b\n" + CODES, "--exclude b", 1),
        ("value at date,b\n120000.5,1\n95000.25,2\n", "", 1),
        (TOKENS, "", 2),
        (f's,e\n0.5,"{np.arange(2000) / 7}"\n', "", 1),
        ('# exported\n{"x":1}\n', "", 1),
        *((CLEAN.encode(codec), "", 1) for codec in ("utf-16-le", "utf-16-be", "utf-32")),
    ],
    ids=lambda value: "",
)
def test_each_flag_that_is_spelled_out(cli, content, given, count):
    Path("in").write_bytes(content.encode() if isinstance(content, str) else content)
    command = "kmeans", "in", "-k", 1, "--emit", "idx", *given.split()
    found = offers(cli(*command))
    assert len(found) == count
    for flags in found:
        done = cli(*command, *flags)
        assert not done.returncode, done.stderr
        assert flags not in offers(done)


@pytest.mark.parametrize(
    ("content", "given", "flags"),
    [
        ("a,b\nu,v\nu,w\n", "", "--categorical a"),
        ("a:b\n1:2.5\n3:4.5\n", "", "--delimiter :"),
        ("s,a\nu,1\nv,2\n", "--columns s,a", "--categorical s"),
        ("h,w\n170.5,65,1\n160.2,55,1\n", "", "--skip-rows 1"),
        ("a;b\n1,5;2,5\n3,5;6\n", "--decimal .", "--decimal ,"),
        ("幅、髙,b\n1,2\n".encode("cp932"), "", "--encoding cp932"),
        (
            "".join(json.dumps({"e": [n / 3] * 16, "f": [0.5] * 16}) + "\n" for n in (1, 2)),
            "",
            "--columns e",
        ),
    ],
    ids=lambda value: "",
)
def test_each_flag_that_needs_the_users_value(cli, content, given, flags):
    Path("in").write_bytes(content.encode() if isinstance(content, str) else content)
    command = "kmeans", "in", "-k", 1, "--emit", "idx", *given.split()
    assert flags.split()[0] in cli(*command).stderr
    assert not cli(*command, *flags.split()).returncode


def test_variables_and_sheets(cli):
    savemat("in.mat", {"X": np.eye(3), "Y": np.eye(2)})
    with pd.ExcelWriter("in.xlsx") as book:
        for rows, name in enumerate(("Few", "Many"), 2):
            pd.DataFrame({"a": np.arange(rows) / 2}).to_excel(book, sheet_name=name)
    for name, flag, value in (("in.mat", "--variable", "Y"), ("in.xlsx", "--sheet", "Few")):
        assert flag in cli("kmeans", name, "-k", 1).stderr
        assert "2 rows" in cli("kmeans", name, "-k", 1, flag, value).stderr


def test_no_flag_is_offered_that_the_format_refuses(cli):
    pd.DataFrame({"a": ["u", "v", "w"]}).to_parquet("words")
    pd.DataFrame({"a": ["u", "1", "2"]}).to_parquet("stray")
    for name in ("words", "stray"):
        done = cli("kmeans", name, "-k", 1)
        assert done.returncode == 1
        assert not re.search("--delimiter|--skip-rows", done.stderr)


POINTS = [
    {"type": "Feature", "geometry": {"type": "Point", "coordinates": [x, 2.5]}, "properties": {}}
    for x in (1, 2)
]


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
@pytest.mark.parametrize(
    ("value", "indent", "centre"),
    [
        ({"type": "FeatureCollection", "features": POINTS}, None, "1.5,2.5"),
        ({"type": "FeatureCollection", "features": POINTS}, 2, "1.5,2.5"),
        ([{"x": 1, "y": 2.5}, {"x": 2, "y": 2.5}], 2, "1.5,2.5"),
        ([[1, 2.5], [2, 2.5]], None, "1.5,2.5"),
        ({"x": 1.5, "y": 2.5}, 2, "1.5,2.5"),
    ],
)
def test_jq(cli, shell, value, indent, centre):
    Path("in").write_text(json.dumps(value, indent=indent))
    jq = re.search(r"jq .*", cli("kmeans", "in", "-k", 1).stderr)[0]
    assert not shell(f"{jq} < in > piped").returncode
    assert cli("kmeans", "piped", "-k", 1, "--emit", "C").stdout.split()[1].endswith(centre)


def test_libsvm(cli):
    Path("in").write_text("7 1:0.5 2:1\n9 1:1.5\n")
    assert re.search("load_svmlight_file.*save_npz", cli("kmeans", "in", "-k", 1).stderr)
    save_npz("in.npz", load_svmlight_file("in")[0])
    assert cli("kmeans", "in.npz", "-k", 1, "--emit", "C").stdout.split()[1].endswith("1,0.5")


def test_a_folder(cli):
    Path("in").mkdir()
    np.save("in/a.npy", np.eye(3))
    assert "--scheduler" not in cli("kmeans", "in", "-k", 1).stderr
    Path("in/b.csv.zst").write_bytes(zstd.compress(CLEAN.encode()))
    flags = re.search("--scheduler.*", cli("kmeans", "in", "-k", 1).stderr)[0].split()
    assert not cli("kmeans", "in", "-k", 1, "--threads", 1, *flags).returncode
    assert pd.read_csv("FOLDER/b.csv.gz")["cluster"].tolist() == [1, 1, 1]
    assert not cli("kmeans", "in/*.npy", "-k", 1, "--threads", 1, *flags).returncode
    assert pd.read_csv("FOLDER/a.csv")["cluster"].tolist() == [1, 1, 1]
