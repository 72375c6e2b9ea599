"""Features in combination."""

import html
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import clusterkit as ck
from clusterkit.errors import DataError, OptionError
from clusterkit.evaluate.profile import outline_of
from clusterkit.report.clusters import cluster_words


@pytest.mark.parametrize("fit", [ck.kmeans, ck.fcm])
def test_rows_that_differ_only_in_their_gaps_are_too_few(fit):
    with pytest.raises(DataError, match="on the cells that they have"):
        fit([[1, np.nan], [1, 2], [np.nan, 2]], 2, missing="partial", start="plus")


def test_clusters_that_differ_in_degree_are_ranked():
    levels = [0, 20, 50, 30]
    amounts = np.repeat(levels, [20, 2, 2, 2])
    result = ck.kmeans(pd.DataFrame({"a": amounts, "b": -amounts}), start=[[x, -x] for x in levels])
    assert cluster_words(outline_of(result)) == [
        "low a; high b",
        "3rd highest a; 3rd lowest b",
        "highest a; lowest b",
        "2nd highest a; 2nd lowest b",
    ]


def test_a_page_quotes_the_files_of_its_call(cli):
    cli("iris", "-o", "iris.csv")
    ck.kmeans("iris.csv", 3).model.save("m.json")
    ck.kmeans(Path("iris.csv"), start="m.json").report("page.html")
    page = html.unescape(Path("page.html").read_text())
    assert "clusterkit.kmeans('iris.csv', start='m.json', seed=0)" in page


@pytest.fixture
def listed(cli):
    random = np.random.default_rng(0)
    lists = list(np.exp(2 * random.normal(size=(60, 2))))
    frame = pd.DataFrame({"a": random.normal(size=60), "v": [None, *lists[1:]]})
    frame.to_parquet("t.parquet")
    return frame


def test_advice_on_a_list_column_can_be_followed(cli, listed):
    report = cli("kmeans", "t.parquet", "-k", 2).stderr
    assert 'gaps in "v" (1);' in report
    assert "--log v " in report
    flags = "--columns", "a,v", "--log", "v"
    first = cli("kmeans", "t.parquet", "-k", 2, *flags, "--save-model", "m.json")
    assert ck.load_model("m.json").logged == ["v[1]", "v[2]"]
    assert cli("kmeans", "t.parquet", "--start", "m.json", *flags).stdout == first.stdout


@pytest.mark.filterwarnings("ignore:1 of 60 rows")
def test_a_list_column_is_plotted_by_its_name(listed):
    axes = ck.kmeans(listed, 2).plot(columns="v", ax=Figure().subplots())
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("v[1]", "v[2]")


@pytest.mark.parametrize("call", [ck.fcm, partial(ck.evalclusters, method="fcm")])
def test_fmle_refuses_categories(iris_csv, call):
    with pytest.raises(OptionError, match="by their levels"):
        call(iris_csv, [3], distance="fmle", categorical="species")
