import re
import shlex
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import clusterkit as ck
from clusterkit.evaluate.typical import typical_rows
from clusterkit.report.content import text_width

MARKUP = '<img src=x onerror=alert(1)>"{{7*7}}</style>'
# Two clusters whose means are 2 and 12. The middle row of each is the most typical.
SMALL = "id,x,plan\n001,1,a\n007,2,a\n003,3,a\n004,11,b\n005,12,b\n006,13,b\n008,,b\n"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.rows, self.text = set(), [], [], ""
        self._cell = None
        self.feed(text)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self._cell = ""

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.rows[-1].append(" ".join(self._cell.split()))
            self._cell = None

    def handle_data(self, data):
        self.text += data
        if self._cell is not None:
            self._cell += data


def read(path="r.html"):
    return Page(Path(path).read_text(encoding="utf-8"))


def test_a_page_worked_by_hand(cli):
    Path("in.csv").write_text(SMALL)
    command = "kmeans", "in.csv", "--start", "0;20", "--names", "Low,High"
    done = cli(*command, "--report", "r.html", "--show", "id,plan")
    page = read()
    assert "6 rows were sorted into 2 clusters" in page.text
    assert "97.4%" in page.text  # 150 of 154
    assert ["x", "97%", "7.00", "2.00", "12.00"] in page.rows
    assert ["plan: a †", "100%", "50.0%", "100.0%", "0.0%"] in page.rows
    assert ["1 Low", "2", "007", "a", "2"] in page.rows
    opening, closing = page.text.split("How this was made")
    assert "1 other row was left out for missing values." in opening
    assert "--missing" not in opening
    assert closing.count("1 of 7 rows has missing values") == 1
    assert closing.count("Rows were left out for gaps") == 1
    assert "Stability" not in page.text
    assert done.stdout == cli(*command).stdout


@pytest.mark.parametrize("seed", [["--seed", "random"], ["--seed=random"]])
def test_its_command_makes_the_same_page_again(cli, iris_csv, seed):
    cli("fcm", iris_csv, "-c", 3, "--names", "it's,a b,c", *seed, "--report", "r.html")
    first = Path("r.html").read_bytes()
    command = re.search("To repeat it ?clusterkit (.*r.html)", read().text)[1]
    Path("r.html").unlink()
    assert cli(*shlex.split(command)).returncode == 0
    assert Path("r.html").read_bytes() == first


def test_users_text_stays_text_and_nothing_is_loaded(tmp_path):
    X = pd.DataFrame({MARKUP: [1, 2, 3, 7, 8, 9], "b": [1, 2, 1, 5, 6, 5], f"{MARKUP}2": MARKUP})
    X.index = [f"{MARKUP}{row}" for row in range(6)]
    result = ck.kmeans(X, 2, names=[MARKUP, "\x1b\ud800"])
    result.report(tmp_path / "r.html", show=["index", f"{MARKUP}2"])
    for page in read(tmp_path / "r.html"), Page(result._repr_html_()):
        assert "<img src=x" in page.text
        assert "49" not in page.text.split()
        assert not page.tags & {"img", "script", "iframe", "a", "object"}
        assert {value for name, value in page.attributes if name in ("src", "href")} <= {"data:,"}
        assert not re.search(r"url\(|@import", page.text)
    assert any(f"{MARKUP}1" in row for row in read(tmp_path / "r.html").rows)


def test_a_call_has_its_warnings_stability_and_keywords(meas, tmp_path):
    with pytest.warns(ck.ConvergenceWarning):
        result = ck.kmeans(meas, 3, max_iter=1, seed=4, standardize=True)
    overlaps = result.stability
    result.report(tmp_path / "r.html")
    page = read(tmp_path / "r.html")
    assert "Failed to converge in 1 iterations" in page.text
    assert "clusterkit.kmeans(X, 3, max_iter=1, standardize=True, seed=4)" in page.text
    assert ["1", f"{overlaps[0]:.2f}"] in [row[:2] for row in page.rows]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--report r.pdf", ".html"),
        ("--report no/r.html", "cannot write"),
        ("--report in.html", "would overwrite INPUT"),
        ("--report r.html --save-model r.html", "would overwrite"),
    ],
)
def test_the_destination_is_checked_before_the_data_is_read(cli, arguments, message):
    Path("in.html").write_text("no numbers\nhere\n")
    done = cli("kmeans", "in.html", "-k", 2, *arguments.split())
    assert done.returncode
    assert message in done.stderr
    assert Path("in.html").read_text() == "no numbers\nhere\n"


def test_typical_rows_are_the_nearest_or_the_firmest(meas):
    hard, soft = ck.kmeans(meas, 3), ck.fcm(meas, 3)
    for result, costs in (hard, hard.D.T), (soft, -soft.U):
        for j, found in enumerate(typical_rows(result, range(3), 3)):
            assert costs[j, found] == pytest.approx(np.sort(costs[j, j + 1 == result.IDX])[:3])


@pytest.mark.parametrize(
    ("X", "k"),
    [
        (np.ones((5, 3)), 1),
        (np.arange(4.0), 4),
        (oracle.blobs(0, 40, 2, 2) * 1e-200, 2),
        (oracle.blobs(0, 40, 3, 2) * 1e100, 2),
        (oracle.blobs(0, 200, 50, 5), 70),
    ],
)
def test_awkward_shapes_give_a_page_with_every_row_in_its_picture(X, k, tmp_path):
    ck.kmeans(X, k, start="plus").report(tmp_path / "r.html")
    paths = "".join(value for name, value in read(tmp_path / "r.html").attributes if name == "d")
    places = np.array(re.findall(r"M([\d.]+) ([\d.]+)h0", paths), float)
    assert places.shape == (len(X), 2)
    assert places.max() <= 100


def test_a_notebook_shows_the_tables_of_the_terminal(cli, iris_csv):
    X = pd.read_csv(iris_csv)
    for command, shown in (
        ("kmeans -k 3", ck.kmeans(X, 3)),
        ("evalclusters -k 2:4", ck.evalclusters(X, "2:4")),
    ):
        lines = [line.split() for line in cli(*command.split(), iris_csv).stderr.splitlines()]
        rows = Page(shown._repr_html_()).rows
        assert len(rows) >= 4
        assert all(" ".join(row).split() in lines for row in rows)
    assert "setosa" in ck.compare(X, 3, truth="species")._repr_html_()


def test_typical_rows_have_the_commonest_level(tmp_path):
    # The rare level's row lies at the mean of x, and so is the nearest.
    X = pd.DataFrame({"x": [0, 0, 5, 10, 10, 100, 101], "line": [*"ffdff", "d", "d"]})
    result = ck.kmeans(X, 2, categorical=["line"])
    assert result.D[:, result.labels[0]].argmin() == 2
    result.report(tmp_path / "r.html", show="line")
    shown = [row for row in read(tmp_path / "r.html").rows if {"f", "d"} & {*row}]
    assert sorted("f" in row for row in shown) == [False] * 2 + [True] * 3


def test_typical_rows_mirror_a_mixed_cluster(tmp_path):
    X = pd.DataFrame({"x": range(20), "term": [*"b" * 7, *"a" * 8, *"c" * 5]})
    ck.kmeans(X, 1, categorical=["term"]).report(tmp_path / "r.html", show="x")
    rows = read(tmp_path / "r.html").rows
    assert [cell for row in rows for cell in row if cell in ("a", "b", "c")] == ["a", "b", "c"]


def test_a_large_cluster_is_represented_by_spaced_rows(monkeypatch):
    monkeypatch.setattr("clusterkit.evaluate.typical._MOST_WORK", 1)
    result = ck.kmeans(np.arange(2000.0), 1)
    assert typical_rows(result, [0], 3)[0].tolist() == [1000, 990, 1010]


def embeddings():
    """The middle row of each three is at their centre."""
    texts = [
        "on mice",
        f"cats\n\x1b[2J {MARKUP} " + "猫" * 300,
        "on rats",
        "on pups",
        "on dogs",
        "on hounds",
    ]
    vectors = [np.full(16, value) for value in (1.0, 2, 3, 11, 12, 13)]
    keys = [f"key-{row}" * 80 for row in range(6)]
    pd.DataFrame({"key": keys, "text": texts, "v": vectors}).to_parquet("v.parquet")
    return "v.parquet"


@pytest.mark.parametrize("command", ["kmeans -k 2", "fcm -c 2"])
def test_embeddings_are_told_by_their_text(cli, command):
    told = cli(*command.split(), embeddings(), "-o", "o.parquet").stderr
    cli(*command.split(), "v.parquet", "--report", "r.html", "--show", "text")
    page = read()
    assert "using 1 column: v (16 numbers)" in told
    for text in told, page.text:
        assert "on dogs" in text
        assert "cats \\x1b[2J <img" in text
        assert not re.search(r"v\[\d|\x1b|key-|猫{200}", text)
    assert max(text_width(line) for line in told.splitlines() if "cats" in line) <= 80
    assert "img" not in page.tags
    assert "on pups row 4" in page.text


def test_excluded_text_is_not_quoted(cli):
    done = cli("kmeans", embeddings(), "-k", 2, "--exclude", "text,key", "--report", "r.html")
    assert done.returncode == 0
    assert not re.search(r"dogs|v\[\d", done.stderr + read().text)


def test_the_opening_line_names_thirty_columns_once_each(cli):
    names = [f"a_long_question_{j}" for j in range(30)]
    pd.DataFrame({name: [*"aabb"] for name in names}).to_csv("in.csv", index=False)
    told = cli("kmeans", "in.csv", "-k", 2, "--categorical", ",".join(names)).stderr
    assert f"using 30 columns: {', '.join(names)} " in " ".join(told.split())


def test_only_shown_columns_label_rows(cli):
    Path("in.csv").write_text(SMALL)
    cli("kmeans", "in.csv", "--start", "20;0", "--show", "plan", "--report", "r.html")
    assert ["2", "2", "a", "2"] in read().rows  # cluster, row, plan and x


@pytest.mark.parametrize("distance", ["sqeuclidean", "cosine"])
def test_sparse_rows_give_the_page_of_their_dense_copy(tmp_path, distance):
    X = np.maximum(oracle.blobs(0, 60, 6, 3, spread=5), 0) + np.eye(60, 6)
    X[X.sum(axis=1) == 0, 0] = 1
    pages = []
    for rows in X, sparse.csr_array(X):
        result = ck.kmeans(rows, 3, distance=distance, start="plus")
        result.report(tmp_path / "r.html", show="x1")
        page = read(tmp_path / "r.html")
        pages.append((page.rows[:30], [value for name, value in page.attributes if name == "d"]))
        assert result.plot("profiles", ax=Figure().add_subplot()).collections
    assert pages[0] == pages[1]


def test_a_report_does_not_fit_again(meas, tmp_path, monkeypatch):
    with pytest.warns(ck.ConvergenceWarning):
        result = ck.kmeans(meas, 3, max_iter=1)
    monkeypatch.setattr(result.origin, "course", None)
    result.report(tmp_path / "r.html")
    assert "Failed to converge" in read(tmp_path / "r.html").text


def test_no_row_with_a_cluster_is_a_warning(cli):
    done = cli(
        "fcm",
        embeddings(),
        "-c",
        3,
        "--min-membership",
        1,
        "--report",
        "r.html",
        "--show",
        "text",
        "--max-iter",
        1,
    )
    assert (done.returncode, len(done.stdout.splitlines()) >= 7) == (0, True)
    assert "no row reaches --min-membership 1" in done.stderr
