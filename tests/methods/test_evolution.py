"""The wider search on prepared rows."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, ward
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_wine

import clusterkit as ck
from clusterkit.methods.kmeans import evolution
from clusterkit.support.arrays import best_matching

WINE = load_wine().data


def rugged(n=600, p=6):
    return oracle.blobs(0, n, p, 30, spread=1.5)


@pytest.mark.parametrize("k", [5, 8])
def test_it_comes_within_a_fifth_of_a_percent_of_refine(k):
    plain, found, refined = (
        ck.kmeans(WINE, k, standardize=True, **how).total
        for how in ({"start": "plus"}, {}, {"refine": True})
    )
    assert refined <= found < min(refined * 1.002, plain)


@pytest.mark.filterwarnings("ignore::clusterkit.DataWarning")
@pytest.mark.parametrize("distance", [*oracle.DISTANCES, "gaps"])
@pytest.mark.parametrize("n", [300, 9000])
def test_every_distance_gains_and_ends_where_predict_does(distance, n):
    X, how = rugged(n, 8), {"distance": distance, "missing": "mean"}
    if distance == "hamming":
        X = (X > 0) * 1.0
    if distance == "gaps":
        X, how = np.where(rugged(n, 8)[::-1] > 2.5, np.nan, X), {"missing": "partial"}
    result, plain = ck.kmeans(X, 7, **how), ck.kmeans(X, 7, start="plus", replicates=5, **how)
    assert result.total <= min(plain.total * 1.002, plain.replicates[0].total)
    assert result.predict(X).tolist() == result.IDX.tolist()


def test_matlabs_runs_stay_and_the_numbers_follow_them(capsys):
    ours, theirs = ck.rng(3), ck.rng(3)
    plain = ck.kmeans(rugged(), 8, standardize=True, start="plus", replicates=2, seed=theirs)
    found = ck.kmeans(rugged(), 8, standardize=True, replicates=2, seed=ours, display="final")
    assert (found.replicates, ours.rand()) == (plain.replicates, theirs.rand())
    line = f"A wider search lowered the total from {plain.total:g} to {found.total:g}."
    assert capsys.readouterr().out.splitlines()[2] == line
    shared = np.bincount(plain.labels * 8 + found.labels).reshape(8, 8)
    assert shared.trace() == shared[linear_sum_assignment(shared, maximize=True)].sum()


def test_threads_and_paths_change_no_byte(path):
    X = rugged(20_000, 4)
    one, three = (ck.kmeans(X, 6, standardize=True, threads=count) for count in (1, 3))
    assert one.C.tobytes() == three.C.tobytes()


def test_the_products_are_exact_so_no_blas_can_change_them(monkeypatch):
    steps = []

    def step(sample, centres, own=evolution._Sample.step):
        single = own(sample, centres)
        with monkeypatch.context() as wider:
            wider.setattr(sample, "_terms", sample._terms.astype(float))
            wider.setattr(sample, "_lifted", sample._lifted.astype(np.int64))
            steps.append(np.array_equal(single[0], own(sample, centres)[0]))
        return single

    monkeypatch.setattr(evolution._Sample, "step", step)
    ck.kmeans(np.exp(rugged(200)), 4, standardize=True)
    assert steps
    assert all(steps)


def test_a_small_far_group_among_many_rows_is_kept():
    X = np.r_[rugged(60_000, 3), np.full((4, 3), 500.0)]
    assert ck.kmeans(X, 5, standardize=True).sizes.min() == 4


@pytest.mark.filterwarnings("ignore::clusterkit.RemedyWarning")
def test_judging_does_not_search(monkeypatch):
    result = ck.kmeans(WINE, 4, standardize=True, distance="cityblock")
    monkeypatch.setattr(evolution, "improve", None)
    assert len(result.stability) == 4
    assert ck.evalclusters(WINE, [3, 4], standardize=True).optimal_k == 3
    assert len(ck.compare(WINE, 3, standardize=True)) == 1


@given(st.integers(0, 999), st.integers(1, 12))
def test_merges_are_wards(seed, k):
    X = np.random.default_rng(seed).integers(-999, 999, (12, 3)).astype(float)
    labels = fcluster(ward(X), k, "maxclust")
    expected = sorted(X[labels == j].mean(axis=0).tolist() for j in set(labels))
    np.testing.assert_allclose(
        sorted(evolution.merged(X[None], np.ones((1, 12)), k)[0].tolist()), expected, atol=1e-6
    )


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 9), st.sampled_from([2, 50]))
def test_the_matching_is_the_best(seed, lines, columns, most):
    gains = np.random.default_rng(seed).integers(most, size=(lines, columns))
    matches = best_matching(gains)
    taken = matches[matches >= 0]
    assert len(set(taken)) == len(taken) == min(lines, columns)
    best = gains[linear_sum_assignment(gains, maximize=True)].sum()
    assert gains[matches >= 0, taken].sum() == best


@pytest.mark.parametrize("weights", [(1e-300, 1e10), (1e40, 1), (0, 1)])
def test_extreme_weights(weights):
    weights = np.r_[weights[0], [weights[1]] * 2399]
    found, plain = (
        ck.kmeans(rugged(2400), 5, missing="mean", weights=weights, start=start)
        for start in (None, "plus")
    )
    assert found.total <= plain.total
