"""`--missing partial`, against plain loops over the observed cells."""

from pathlib import Path

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clusterkit as ck
from clusterkit.data import products
from clusterkit.events import Iteration

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.ClusterkitWarning")


def gapped(seed, n=120, p=4, k=3, share=0.3, spread=2):
    X, draw = oracle.blobs(seed, n, p, k, spread=spread), np.random.default_rng(seed)
    whole = X.copy()
    gaps = draw.random(X.shape) < share
    gaps[np.arange(n), draw.integers(0, p, n)] = False
    X[gaps] = np.nan
    return X, whole


def squared(X, centres):
    return np.nansum((X[:, None] - centres) ** 2, axis=2)


def means(X, affinities):
    """A cluster with no cell in a column takes the column's mean."""
    sums, cells = affinities @ np.nan_to_num(X), affinities @ ~np.isnan(X)
    return np.where(cells > 0, sums / np.maximum(cells, 1e-300), sums.sum(0) / cells.sum(0))


@given(st.integers(0, 999), st.sampled_from([40, 9000]), st.booleans())
def test_kmeans_follows_the_plain_loop(seed, n, is_weighted):
    X, whole = gapped(seed, n)
    weights = np.random.default_rng(seed).integers(1, 4, n) if is_weighted else np.ones(n)
    options = {"weights": weights if is_weighted else None, "max_iter": 6, "empty_action": "drop"}
    result, centres = ck.kmeans(X, start=whole[:3], missing="partial", **options), whole[:3]
    for _ in range(result.iterations):
        labels = squared(X, centres).argmin(axis=1)
        if len(set(labels)) < 3:
            return
        centres = means(X, (labels == np.arange(3)[:, None]) * weights)
    assert result.labels.tolist() == labels.tolist()
    np.testing.assert_allclose(result.C, centres, atol=1e-9)
    np.testing.assert_allclose(result.D, squared(X, centres), atol=1e-9)
    assert result.total == pytest.approx(weights @ result.D[np.arange(n), labels])


@pytest.mark.parametrize("start", [None, "sample", "uniform", "cluster"])
def test_the_total_never_rises_and_every_row_with_a_value_is_placed(start):
    X, totals = gapped(3, 300, 6, 8, share=0.7)[0], []
    X[5] = np.nan

    def listen(event):
        if isinstance(event, Iteration):
            totals.append(event.objective())

    result = ck.kmeans(X, 12, missing="partial", start=start, display=listen)
    assert (np.diff(totals) <= 1e-9).all()
    assert len(totals) > 2
    assert np.flatnonzero(result.IDX == 0).tolist() == [5]
    assert np.isnan(result.D[5]).all()
    assert start or result.predict(X).tolist() == result.IDX.tolist()


@pytest.mark.parametrize("exponent", [1.5, 2, 500])
def test_fcm_follows_the_plain_loop(exponent):
    X, whole = gapped(1)
    start = whole[:3] + 0.1
    result = ck.fcm(X, start=start, missing="partial", exponent=exponent, max_iter=4)
    centres, objectives = start, []
    for _ in range(result.iterations):
        affinities = squared(X, centres).T ** (-1 / (exponent - 1))
        weights = (affinities / affinities.sum(axis=0)) ** exponent
        centres = means(X, weights)
        objectives.append(np.vdot(weights, squared(X, centres).T))
    np.testing.assert_allclose(result.center, centres, atol=1e-8)
    np.testing.assert_allclose(result.obj_fcn, objectives)
    np.testing.assert_allclose(result.U.sum(axis=0), 1)


def test_a_large_table_of_distances_keeps_its_digits():
    X, whole = gapped(2, 9000)
    X[0], X[1], centres = np.nan, whole[1] + 1e-7, whole[:3]
    table = products.distance_table(products.OBSERVED, X, centres).T
    assert np.isnan(table[0]).all()
    np.testing.assert_allclose(table[1:], squared(X[1:], centres), rtol=1e-9)


@pytest.mark.parametrize("method", [ck.kmeans, ck.fcm])
def test_without_gaps_nothing_changes_but_the_model_takes_them(method, meas):
    result, plain = method(meas, 3, missing="partial"), method(meas, 3)
    np.testing.assert_array_equal(result.model.centres, plain.model.centres)
    assert result.model.assign([[np.nan, np.nan, 1.4, 0.2]]).tolist() == [plain.IDX[0]]


def test_more_gaps_or_fewer_are_no_drift():
    X, whole = gapped(7, 600, 12, share=0.7)
    model = ck.kmeans(X, 3, missing="partial").model
    nearest = np.sqrt(squared(whole, model.centres).min(axis=1))
    assert model.baseline.mean_distance == pytest.approx(nearest.mean(), rel=0.2)


def test_standardizing_uses_every_cell():
    X = gapped(4)[0] * [1, 10, 100, 1000]
    scores = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0, ddof=1)
    result = ck.kmeans(X, 3, missing="partial", standardize=True)
    assert result.total == pytest.approx(ck.kmeans(scores, 3, missing="partial").total)


def test_a_poor_minimum_is_remedied():
    X = gapped(0, 1500, 8, 15, share=0.15, spread=10)[0]
    runs = [
        [ck.kmeans(X, 15, missing="partial", seed=seed, start=start).total for seed in range(6)]
        for start in ("plus", None)
    ]
    assert max(runs[1]) < 1.05 * min(runs[0] + runs[1]) < max(runs[0])


def test_silhouettes_and_criteria_go_cell_by_cell():
    X = gapped(5, 60)[0]
    result = ck.kmeans(X, 3, missing="partial", silhouette=True)
    labels, sizes = result.labels, np.bincount(result.labels)
    table = np.array(
        [
            [np.nansum(np.ma.masked_invalid((x - X[labels == c]) ** 2).mean(0)) for c in range(3)]
            for x in X
        ]
    )
    own = table[np.arange(60), labels] * sizes[labels] / (sizes[labels] - 1)
    table[np.arange(60), labels] = np.inf
    other = table.min(axis=1)
    np.testing.assert_allclose(result.silhouettes, (other - own) / np.maximum(own, other))
    between = np.nansum((X - np.nanmean(X, axis=0)) ** 2) - result.total
    judged = ck.evalclusters(X, result.IDX, missing="partial")
    assert judged.values[0] == pytest.approx(between / 2 / (result.total / 57))


@pytest.mark.parametrize(
    "command",
    [
        "kmeans -k 3 --sizes equal --display steps --plot p.png",
        "kmeans -k auto --stability --emit profile --report r.html",
        "fcm -c 2:4 --plot p.png --plot-kind silhouette",
        "compare -k 3",
        "evalclusters -k 2:3 --criterion all --replicates 1",
    ],
)
def test_commands_work_with_no_whole_row(cli, command):
    X = gapped(6, 45, share=0.1, spread=6)[0]
    X[np.arange(45), np.nan_to_num(X, nan=np.inf).argmax(axis=1)] = np.nan
    np.savetxt("in.csv", X, delimiter=",", header="a,b,c,d", comments="")
    done = cli(*command.split(), "in.csv", "--missing", "partial")
    assert done.returncode == 0, done.stderr
    assert "left out" not in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "kmeans -k 2 --distance cosine",
        "kmeans -k 2 --refine",
        "kmeans -k 2 --standardize-rows",
        "fcm -c 2 --distance mahalanobis",
    ],
)
def test_what_needs_whole_rows_is_refused(cli, command):
    Path("in.csv").write_text("a,b\n1,2\n3,\n5,6\n")
    done = cli(*command.split(), "in.csv", "--missing", "partial")
    assert done.returncode
    assert "needs whole rows" in done.stderr


@pytest.mark.parametrize(
    ("call", "keywords"),
    [
        (ck.fcm, {"distance": "mahalanobis"}),
        (ck.fcm, {"distance": "fmle"}),
        (ck.evalclusters, {"refine": True}),
    ],
)
def test_the_library_refuses_what_needs_whole_rows(call, keywords):
    with pytest.raises(ck.OptionError, match="needs whole rows"):
        call([[1, 2], [3, np.nan], [5, 6], [7, 9]], 2, missing="partial", **keywords)
