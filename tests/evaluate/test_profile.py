"""The profile, against pandas."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clusterkit as ck
from clusterkit.evaluate import profile
from clusterkit.evaluate.disclosure import Disclosure
from clusterkit.io.formats import typed

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.ClusterkitWarning")


def customers(seed, n=120):
    random = np.random.default_rng(seed)
    group = random.integers(3, size=n)
    frame = pd.DataFrame({"a": random.normal(group * 5), "b": random.normal(-group, 2)})
    frame["spend"] = np.where(random.random(n) < 0.2, np.nan, random.normal(group * 10, 9))
    frame["churn"] = np.where(random.random(n) < 0.1 + 0.3 * group, "Yes", "No")
    frame["w"] = random.integers(0, 4, n).astype(float)
    frame.loc[5, "a"] = np.nan
    return frame


def by_hand(values, IDX, weights):
    """Separation, the overall mean, and the means by cluster."""
    values, IDX = np.repeat(values, weights), np.repeat(IDX, weights)
    values = pd.Series(values[IDX > 0], dtype=float)
    groups = values.groupby(IDX[IDX > 0])
    within = ((values - groups.transform("mean")) ** 2).sum()
    return [1 - within / ((values - values.mean()) ** 2).sum(), values.mean(), *groups.mean()]


@given(st.integers(0, 99), st.sampled_from([ck.kmeans, ck.fcm]), st.booleans(), st.booleans())
def test_every_column_matches_pandas(seed, method, weighted, standardize):
    frame = customers(seed)
    options = {"weights": "w"} if weighted else {}
    result = method(frame, 3, columns="a,b", standardize=standardize, **options)
    table, weights = result.profile(), frame.w.astype(int) if weighted else 1
    assert list(table) == ["column", "used", "separation", "all", *(f"cluster_{j}" for j in "123")]
    assert table.iloc[0, 3:].tolist() == [119, *np.bincount(result.IDX)[1:]]
    masses = np.bincount(np.repeat(result.IDX, weights))[1:]
    assert table.iloc[1, 4:].tolist() == pytest.approx(masses / masses.sum())
    lines = table[2:].set_index("column")
    assert set(lines.index[lines.used]) == {"a", "b"}
    assert (np.diff(lines.separation) < 1e-12).all()
    expected = {name: frame[name] for name in ("a", "b", "spend", "w")}
    expected |= {f"churn={level}": frame.churn == level for level in ("No", "Yes")}
    assert set(lines.index) == set(expected)
    for name, values in expected.items():
        wanted = by_hand(values.to_numpy(), result.IDX, 1 if name == "w" else weights)
        assert lines.loc[name].iloc[1:].tolist() == pytest.approx(wanted, 1e-11, 1e-12)


def test_the_command_and_a_pickled_result_give_the_same(cli):
    frame = customers(1)
    frame.to_csv("in.csv", index=False)
    done = cli("kmeans", "in.csv", "-k", 3, "--columns", "a,b", "--emit", "profile")
    result = pickle.loads(pickle.dumps(ck.kmeans(frame, 3, columns="a,b")))
    written = pd.read_csv(io.StringIO(done.stdout), dtype={"used": "boolean"})
    pd.testing.assert_frame_equal(written, result.profile())


def test_a_column_is_judged_by_all_its_blocks(monkeypatch):
    monkeypatch.setattr(typed, "BLOCK_CELLS", 1)
    n = 1000
    frame = pd.DataFrame({"x": np.arange(n) // 500 * 9.0 + np.arange(n) % 2})
    frame["late"] = [None] * 600 + ["yes"] * 400
    frame["children"] = ["0", "1"] * 400 + ["2+"] * 200
    frame["name"] = [f"n{max(row, 600)}" for row in range(n)]
    frame["nothing"], frame["day"] = np.nan, pd.Timestamp("2020-01-01")
    result = ck.kmeans(frame, start=[0, 9], columns="x")
    lines = result.profile().set_index("column")
    assert sorted(lines.index[2:]) == [
        *("children=0", "children=1", "children=2+", "late=", "late=yes", "x")
    ]
    assert lines.loc["late=yes", "all":].tolist() == pytest.approx([0.4, 0, 0.8])
    omitted = {"name": "too many levels", "nothing": "empty", "day": "dates"}
    assert dict(Disclosure(result).profile.omitted) == omitted


@pytest.mark.parametrize(("shift", "scale"), [(1e12, 1), (0, 1e200), (0, 1e-200)])
def test_extreme_units_keep_their_digits(shift, scale):
    x = np.array([0, 1, 10, 11.0]) * scale + shift
    frame = pd.DataFrame({"x": x, "y": x, "flat": 0.1})
    lines = ck.kmeans(frame, start=x[[0, 2]], columns="x").profile()[2:]
    assert lines.separation.tolist() == pytest.approx([100 / 101, 100 / 101, 0])
    assert lines.cluster_2.tolist()[:2] == pytest.approx([10.5 * scale + shift] * 2, 1e-15, 0)


def test_figures_are_written_without_the_noise_of_rounding(cli, iris_csv, meas):
    lines = cli("kmeans", iris_csv, "-k", 3, "--emit", "profile").stdout.splitlines()
    assert lines[4].endswith(",3.758,5.74210526316,4.3935483871,1.462")
    assert not ck.kmeans(meas - meas.mean(axis=0), 3).profile()["all"][2:].any()


def test_many_clusters_and_threads_change_nothing():
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    one, two = (ck.kmeans(X, 50, max_iter=2, threads=count) for count in (1, 2))
    pd.testing.assert_frame_equal(one.profile(), two.profile(), check_exact=True)
    line = one.profile().set_index("column").loc["x3"].iloc[1:].tolist()
    assert line == pytest.approx(by_hand(X[:, 2], one.IDX, 1))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (ck.kmeans, {}),
        (ck.kmeans, {"standardize": True, "max_iter": 1}),
        (ck.kmeans, {"distance": "cityblock", "standardize": True}),
        (ck.kmeans, {"distance": "cosine"}),
        (ck.kmeans, {"distance": "correlation", "weights": np.full(150, 2)}),
        (ck.kmeans, {"sizes": "equal"}),
        (ck.fcm, {"standardize_rows": True}),
    ],
)
def test_variance_explained_is_of_the_prepared_rows(meas, method, options):
    result = method(meas, 3, **options)
    X = pd.DataFrame(result.model.preparation.apply(meas))
    within = ((X - X.groupby(result.IDX).transform("mean")) ** 2).sum(axis=None)
    expected = 1 - within / ((X - X.mean()) ** 2).sum(axis=None)
    assert profile.explained(result) == pytest.approx(expected)


def test_a_vast_table_is_outlined_by_its_centres(monkeypatch):
    monkeypatch.setattr(profile, "_MANY_CELLS", 64)
    X = np.random.default_rng(0).normal(size=(60, 30))
    X[:30, 17] += 20
    result = ck.kmeans(X, 2)
    outline = profile.outline_of(result)
    assert outline.columns[0] == "x18"
    assert outline.overall[0] == pytest.approx(X[:, 17].mean())
    assert np.isnan(outline.separation).all()
    assert result.profile().separation[2] > 0.98
