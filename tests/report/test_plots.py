from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import oracle
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import clusterkit as ck
from clusterkit.data.random_stream import RandomStream
from clusterkit.report import scatter
from clusterkit.report.scatter import frame_of

NAME = "Income (k$) $x_1$ <&>"


def texts(path):
    return {element.text for element in ElementTree.parse(path).iterfind(".//{*}text")}


@pytest.mark.parametrize(
    ("arguments", "label"),
    [
        ("kmeans -k 3", "Cluster"),
        ("kmeans -k 3 --plot-columns 1,3", NAME),
        ("kmeans -k 3 --plot-columns 1-3", NAME),
        ("kmeans -k 1 --columns 1", NAME),
        ("kmeans -k 3 --plot-kind silhouette", "Silhouette value (squared distances)"),
        ("kmeans -k 3 --plot-kind path --online-phase", "start"),
        ("fcm -c 3 --min-membership 0.9", "Membership"),
        ("fcm -c 3 --plot-kind profiles --standardize", NAME),
        ("fcm -c 2:3 --plot-kind path", "Objective"),
        ("compare -k 2:3", "Elapsed time (ms)"),
        ("evalclusters -k 1:4", "Picks 3"),
    ],
)
def test_each_plot_is_drawn_with_names_as_typed(cli, arguments, label):
    X = oracle.blobs(4, 60, 3, 3, spread=6)
    X[5, 0] = np.nan
    np.savetxt("in.csv", X, "%.3f", ",", header=f"{NAME},b,c", comments="")
    assert cli(*arguments.split(), "in.csv", "--plot", "x.svg").returncode == 0
    assert label in texts("x.svg")


@pytest.mark.parametrize(("name", "signature"), [("x.png", b"\x89PNG"), ("x.PDF", b"%PDF")])
def test_the_suffix_chooses_the_format(cli, iris_csv, name, signature):
    cli("kmeans", iris_csv, "-k", 3, "--plot", name)
    assert Path(name).read_bytes().startswith(signature)


def test_thinning_keeps_every_outlier():
    points = np.vstack([oracle.blobs(0, 200_000, 2, 1), [[40, -30]]])
    shown = scatter._visible(points)
    assert len(shown) < 20_000
    assert 200_000 in shown


@pytest.fixture
def ax():
    return Figure().add_subplot()


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


@pytest.mark.parametrize("fit", [ck.kmeans, ck.fcm])
@pytest.mark.parametrize("kind", ["clusters", "silhouette", "profiles", "path"])
def test_every_kind_goes_on_the_given_axes(meas, ax, fit, kind):
    result = fit(meas, 3, names=["a", "$b$", "_c"])
    assert result.plot(kind, ax=ax) is ax
    assert ax.figure.axes == [ax]
    labels = ax.get_yticklabels() if kind == "silhouette" else ax.get_legend().get_texts()
    assert labels[1].get_text() == f"2 $b$ (n = {np.count_nonzero(result.IDX == 2)})"
    assert not labels[1].get_parse_math()


def test_with_no_axes_pyplot_gets_every_panel(meas):
    pyplot.switch_backend("agg")
    for shown, panels in (ck.evalclusters(meas, "2:3"), 2), (ck.compare(meas, 2), 3):
        axes = shown.plot()
        assert (axes.figure, len(axes.figure.axes)) == (pyplot.gcf(), panels)
        pyplot.close()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"kind": "pie"}, "silhouette"),
        ({"columns": ["x9"]}, 'no column "x9"'),
        ({"columns": "1-4"}, "up to three"),
        ({"columns": "1-3"}, "3d"),
        ({"ax": "left"}, "Axes"),
    ],
)
def test_what_cannot_be_drawn_is_refused(meas, ax, keywords, message):
    with pytest.raises(ck.OptionError, match=message):
        ck.kmeans(meas, 3).plot(**{"ax": ax} | keywords)


@pytest.mark.parametrize("c", [3, "2:4"])
def test_the_path_is_that_of_the_fit_and_leaves_the_stream_alone(meas, c):
    stream = RandomStream(7)
    stream.rand(5)
    result, twin = ck.fcm(meas, c, seed=stream), RandomStream.resumed(stream.position())
    _, curve = axes = Figure().subplots(1, 2)
    result.plot("path", ax=axes)
    assert curve.lines[0].get_ydata().tolist() == result.obj_fcn.tolist()
    assert stream.rand() == twin.rand()


def test_components_name_the_columns_that_drive_them(ax):
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    X = pd.DataFrame({"up": 10 * a, "down": -9 * a, "other": 3 * b, "faint": c / 10})
    ck.kmeans(X, 2).plot(ax=ax)
    assert ax.get_xlabel().endswith("\n+up, \N{MINUS SIGN}down")
    assert ax.get_ylabel().endswith("\n+other")


def test_an_outlier_is_drawn_at_the_edge_and_counted(ax):
    X = np.vstack([np.random.default_rng(0).uniform(size=(200, 2)), [[1e4, 0.5]]])
    ck.kmeans(X, 3).plot(ax=ax)
    assert ax.get_xlim()[1] < 1.2
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 201
    assert any(label.startswith("1 row off the scale") for label in legend(ax))


def test_ordinary_tails_are_not_cut():
    values = np.random.default_rng(0).normal(size=100_000)
    assert frame_of(values) == (values.min(), values.max())


@pytest.mark.parametrize(("columns", "across"), [(None, "pickupLon"), ("1,2", "pickupLat")])
def test_longitude_runs_along_x_unless_told_otherwise(meas, ax, columns, across):
    X = pd.DataFrame(meas[:, :2], columns=["pickupLat", "pickupLon"])
    ck.kmeans(X, 2).plot(columns=columns, ax=ax)
    assert ax.get_xlabel() == across
    drawn = np.concatenate([dots.get_offsets()[:, 0] for dots in ax.collections])
    assert sorted(drawn) == sorted(X[across])


def test_profiles_show_the_rows_with_the_firmest_darkest(meas, ax):
    result = ck.fcm(meas, 3)
    result.plot("profiles", ax=ax)
    members = np.flatnonzero(result.IDX == 1)
    rows = np.array([line[:, 1] for line in ax.collections[0].get_segments()])
    assert rows.tolist() == meas[members[result.U[0, members].argsort(kind="stable")]].tolist()
    assert (np.diff(ax.collections[0].get_colors()[:, 0]) <= 0).all()


def test_categories_logs_and_rows_with_gaps_are_drawn(meas, ax):
    X = pd.DataFrame({"a": np.exp(meas[:, 0]), "b": meas[:, 2], "kind": ["u", "v"] * 75})
    X.loc[3, "b"] = np.nan
    result = ck.kmeans(X, 2, categorical="kind", log="a", missing="partial")
    result.plot(ax=ax)
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 150
    ax = result.plot(columns="a,kind=v", ax=Figure().add_subplot())
    assert (ax.get_xscale(), ax.get_ylabel()) == ("asinh", "kind=v")


def test_a_plot_leaves_what_the_first_figure_sets_up(meas, monkeypatch):
    """A notebook's backend turns interactive mode on when pyplot first needs it."""
    from matplotlib import pyplot, rcParams

    figure = pyplot.figure

    def first_figure(**settings):
        monkeypatch.setitem(rcParams, "figure.dpi", 123)
        return figure(**settings)

    monkeypatch.setattr(pyplot, "figure", first_figure)
    pyplot.close(ck.kmeans(meas, 3).plot().figure)
    assert rcParams["figure.dpi"] == 123
