"""k-means with limits on the clusters' sizes."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import clusterkit as ck
from clusterkit.events import Reassigned, RunStarted
from clusterkit.methods.kmeans import sizes


def best_total(D, least, most):
    """With a seat for each row that a cluster may take, of which `least` must be filled."""
    clusters = np.repeat(np.arange(len(most)), most)
    is_needed = np.concatenate(
        [np.arange(high) < low for low, high in zip(least, most, strict=True)]
    )
    seats = np.vstack([D[:, clusters], np.tile(1e9 * is_needed, (len(clusters) - len(D), 1))])
    return seats[linear_sum_assignment(seats)].sum()


@pytest.mark.parametrize("distance", ["sqeuclidean", "cityblock", "cosine"])
@given(data=st.data())
def test_every_assignment_is_the_best_for_its_centres(path, distance, data):
    X, start = data.draw(oracle.problems(distance, most_rows=70))
    n, k, random = len(X), len(start), np.random.default_rng(len(X))
    each = 1 + random.multinomial(n - k, np.ones(k) / k)
    low, high = max(1, n // k - 2), n // k + 3
    sizes, least, most = data.draw(
        st.sampled_from(
            [
                ("equal", [n // k] * k, [-(-n // k)] * k),
                (f"{low}:{high}", [low] * k, [high] * k),
                (f":{high}", [1] * k, [high] * k),
                (f"{low}:", [low] * k, [n] * k),
                (each, each, each),
            ]
        )
    )
    weights = data.draw(st.sampled_from([np.ones(n), 0.5 + np.arange(n) % 3]))
    steps = []

    def listen(event):
        if isinstance(event, RunStarted | Reassigned):
            steps.append(event.preview(n))

    ck.kmeans(X, start=start, distance=distance, sizes=sizes, weights=weights, display=listen)
    assert len(steps) > 1
    for step in steps:
        D, counts = step.distances * weights[:, None], np.bincount(step.labels, minlength=k)
        assert ((least <= counts) & (counts <= most)).all()
        assert D[np.arange(n), step.labels].sum() == pytest.approx(best_total(D, least, most), 1e-9)


@pytest.mark.parametrize("sizes", ["equal", [50, 50, 50], "50:50"])
def test_iris_reaches_the_published_optimum(meas, sizes):
    result = ck.kmeans(meas, 3, sizes=sizes)
    assert (f"{result.total:g}", np.bincount(result.labels).tolist()) == ("81.2778", [50] * 3)


def test_given_sizes_find_the_groups_of_those_sizes():
    groups = np.repeat([0, 1, 2], [10, 60, 30])
    X = 20 * groups + np.random.default_rng(0).normal(size=100)
    for seed in range(5):
        assert ck.kmeans(X, 3, sizes="30,10,60", seed=seed).labels.tolist() == [*(groups + 1) % 3]


def test_far_outliers_and_equal_rows(path):
    X = np.concatenate([np.arange(600) % 7, [1e6, -1e9]])
    result = ck.kmeans(X, 5, sizes="equal")
    assert sorted(np.bincount(result.labels)) == [120, 120, 120, 121, 121]
    assert result.converged


def test_prices_from_a_sample_change_no_total(monkeypatch):
    X = oracle.blobs(0, 4000, 2, 7)
    totals = [ck.kmeans(X, start=X[:4], sizes=sizes).total for sizes in ("equal", "900:1200")]
    monkeypatch.setattr(sizes, "_LEAST_THINNED_SIZE", 10**9)
    plain = [ck.kmeans(X, start=X[:4], sizes=sizes).total for sizes in ("equal", "900:1200")]
    assert totals == pytest.approx(plain, 1e-9)


def test_predict_has_no_limits():
    result = ck.kmeans([0, 1, 2, 10], 2, sizes="equal")
    assert sorted(np.bincount(result.predict([0, 1, 2, 10]) - 1)) == [1, 3]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--sizes 60:", "at least 180 rows, but there are 150"),
        ("--sizes :40", "at most 120 rows"),
        ("--sizes 50,50,51", "151 rows in 3 clusters"),
        ("--sizes 75,75", "-k is 3"),
        ("--sizes 9:3", "at least 9"),
        ("--sizes even", "equal, MIN:MAX"),
        ("--sizes equal --refine", "would break --sizes"),
        ("--sizes equal --scheduler local", "Dask"),
    ],
)
def test_what_cannot_be_met_is_refused(cli, iris_csv, flags, message):
    done = cli("kmeans", iris_csv, "-k", 3, *flags.split())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
