"""The default report, names, and what `predict` says of new rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clusterkit as ck
from clusterkit.evaluate.disclosure import Disclosure
from clusterkit.evaluate.profile import outline_of
from clusterkit.report.clusters import cluster_words


@pytest.fixture
def wide(cli):
    """Its last column alone makes the small cluster."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 30)))
    frame.columns = [f"a_rather_long_name_{j}" for j in range(30)]
    frame["defining"] = np.repeat([0, 50.0], [360, 40])
    frame["kind"], frame["note"] = np.repeat(["usual", "odd"], [370, 30]), "text"
    frame.to_csv("wide.csv", index=False)


@pytest.mark.parametrize("command", ["kmeans", "fcm"])
@pytest.mark.parametrize("k", [2, 12])
def test_a_wide_table_shows_what_separates(cli, wide, command, k):
    report = cli(command, "wide.csv", "-k", k, "--truth", "kind", "--exclude", "1").stderr
    tables = report[report.index("\ncluster ") :].splitlines()
    assert max(len(line) for line in tables if "--" not in line) <= 80
    assert "high defining" in report
    assert "Left out: note (text)\n" in report
    if k == 2:
        assert ["defining", "100.0%", "5.00"] in [line.split()[:3] for line in tables]
        assert "10  (25%)  30  (75%)" in " ".join(report.split("against")[1].split("   "))


def test_words_and_shares_by_hand(cli):
    Path("in.csv").write_text("a,b,c\n0,9,1\n0,9,2\n0,9,1\n0,9,2\n8,1,1\n8,1,2\n")
    report = cli("kmeans", "in.csv", "--start", "0,9,1;8,1,1", "--silhouette").stderr
    assert "      1     4  66.7%" in report
    assert "1        low a; high b\n2        high a; low b\n" in report
    assert f"explain {1 - 1.5 / (1.5 + 2 * 64 * 4 / 3):.1%} of the variance" in report
    assert "on squared distances" in report


@pytest.mark.parametrize("command", ["kmeans", "fcm"])
def test_names_reach_rows_model_and_predict(cli, command):
    Path("in.csv").write_text("x,y\n0,0\n1,0\n,3\n9,9\n9,8\n")
    flags = "--start", "0,0;9,9", "--names", '007, "2,5"', "--save-model", "m.json"
    done = cli(command, "in.csv", *flags, "-o", "out.csv")
    rows = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert list(rows)[2:4] == ["cluster", "cluster_name"]
    assert rows.cluster_name.tolist() == ["007", "007", "", "2,5", "2,5"]
    assert "1 007" in done.stderr
    assert ck.load_model("m.json").names == ["007", "2,5"]
    assert cli("predict", "m.json", "in.csv").stdout == Path("out.csv").read_text()
    assert "cluster_name (an earlier result)" in cli("kmeans", "out.csv", "-k", 2).stderr


@pytest.mark.parametrize(
    ("k", "names"), [(3, "a,b"), (2, "a,a"), (2, "a,"), (2, ""), ("2:3", "a,b"), (2, 5)]
)
def test_bad_names_are_refused(meas, k, names):
    for method in (ck.kmeans, ck.fcm):
        with pytest.raises(ck.OptionError, match="names="):
            method(meas, k, names=names)


def test_a_name_that_the_encoding_lacks_is_one_line(cli):
    Path("in.csv").write_bytes("größe\n1\n2\n".encode("cp1252"))
    flags = "--encoding", "cp1252", "--names", "大,小", "-q", "-o", "out.csv"
    done = cli("kmeans", "in.csv", "-k", 2, *flags)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "--names" in done.stderr


def blobs(seed, sizes, spread=1.0):
    centres = np.repeat([[0, 0], [20, 0], [10, 15]][: len(sizes)], sizes, axis=0)
    return np.random.default_rng(seed).normal(centres, spread)


@pytest.mark.parametrize("method", [ck.kmeans, ck.fcm])
def test_predict_sets_new_rows_against_the_training_rows(cli, method):
    method(blobs(0, [300, 100]), start=[[0, 0], [20, 0]]).model.save("m.json")

    def report(X):
        np.savetxt("new.csv", X, delimiter=",")
        return cli("predict", "m.json", "new.csv").stderr

    alike = report(blobs(1, [100, 400]))
    assert ["1", "100", "20.0%", "75.0%"] in [line.split() for line in alike.splitlines()]
    assert "farther" not in alike
    assert "times, on average" in report(blobs(1, [100, 400], 2))
    assert "4% of the rows lie much farther" in report([*blobs(1, [480]), *[[6, 0]] * 20])
    with pytest.warns(ck.DataWarning, match="much farther"):
        ck.load_model("m.json").predict(blobs(2, [50, 50], 1.9))

    saved = json.loads(Path("m.json").read_text())
    assert (saved["version"], saved["sizes"]) == (1, [300, 100])
    Path("m.json").write_text(json.dumps(saved | {"sizes": [1]}))
    assert "is damaged" in report(blobs(1, [5]))
    Path("m.json").write_text(json.dumps({key: saved[key] for key in saved.keys() - {"sizes"}}))
    assert "in training" not in report(blobs(1, [100, 400], 1.5))


def test_like_clusters_get_different_words_and_a_fact_is_said_once():
    group = np.repeat([0, 1, 2], [10, 10, 80])
    frame = pd.DataFrame(dict.fromkeys("abc", 9.0 * (group < 2)))
    frame["d"] = np.choose(group, [-1, 1, np.resize([-1, 1], 100)])
    frame["plan"] = frame["copy"] = np.where(group < 2, "none", "full")
    result = ck.kmeans(frame, start=[[9, 9, 9, -1], [9, 9, 9, 1], [0, 0, 0, 0]])
    assert cluster_words(outline_of(result), 2)[:2] == ["high a; low d", "high a, d"]
    assert cluster_words(Disclosure(result).profile, 9)[2] == "low a, b, c; always plan=full"
