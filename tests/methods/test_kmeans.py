from functools import partial

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clusterkit as ck
from clusterkit import native
from clusterkit.events import Iteration
from clusterkit.methods.kmeans import assignment
from clusterkit.methods.kmeans.fast import screens

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.RemedyWarning")
each_distance = pytest.mark.parametrize("distance", oracle.DISTANCES)


@each_distance
@given(data=st.data())
def test_every_path_matches_the_oracle(path, distance, data):
    X, start = data.draw(oracle.problems(distance))
    labels, C, iterations = oracle.kmeans(X, start, distance)
    result = ck.kmeans(X, start=start, distance=distance)
    assert result.labels.tolist() == labels.tolist()
    assert result.iterations == iterations
    np.testing.assert_allclose(result.C, C, atol=1e-12)
    D = oracle.distances(X, C, distance)
    np.testing.assert_allclose(result.D, D, atol=1e-10)
    np.testing.assert_allclose(result.sumd, np.bincount(labels, D.min(axis=1)), atol=1e-9)


def low_rank(seed, n, p, rank, noise):
    random = np.random.default_rng(seed)
    X = oracle.blobs(seed, n, rank, 60, 2) @ random.normal(size=(rank, p))
    return X + noise * random.normal(size=(n, p))


AWKWARD = {
    "overlapping": lambda: oracle.blobs(1, 9000, 3, 40),
    "whole numbers": lambda: oracle.blobs(2, 9000, 2, 40).round(),
    "heavy tails": lambda: np.random.default_rng(3).standard_cauchy((6000, 9)) ** 3,
    "far groups": lambda: oracle.blobs(4, 6000, 2, 9) + 1e10 * (np.arange(6000) % 2)[:, None],
    "a stand-in value": lambda: np.vstack([oracle.blobs(5, 6000, 4, 9), np.full(4, 9.97e36)]),
    "few directions": lambda: low_rank(6, 3000, 60, 5, 0.05),
    "few directions, exactly": lambda: low_rank(7, 3000, 100, 12, 0),
    "few directions, noisy": lambda: low_rank(8, 4000, 50, 4, 0.7),
}


@pytest.mark.parametrize("distance", ["sqeuclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("kind", AWKWARD)
def test_screens_change_no_byte_on_larger_awkward_data(kind, distance, monkeypatch):
    X = AWKWARD[kind]()
    X, tiles = X[X.any(axis=1)], partial(screens.compiled, screens.HamerlyScreen)

    def outputs(screen, threads):
        monkeypatch.setattr(screens, "choose_screen", lambda *_: screen)
        monkeypatch.setattr(native, "pays", lambda *_, **__: screen is tiles)
        result = ck.kmeans(X, 21, distance=distance, threads=threads)
        return result.iterations, [output.tobytes() for output in result]

    exact = outputs(assignment.Assignment, 1)
    assert outputs(screens.NumpyHamerlyScreen, 2) == exact
    assert outputs(tiles, 3) == exact


def test_wide_rows_in_few_directions_are_sketched():
    X = AWKWARD["few directions"]()
    span = ck.kmeans(X, 1).rows.whole()
    anchors = ck.kmeans(X, 21).C
    made = screens.sketch_for(span, X[0], anchors)
    lower = oracle.distances(made.rows, made.of(anchors), "sqeuclidean")
    assert made.rows.shape == (3000, 8)
    assert (lower <= oracle.distances(X, anchors, "sqeuclidean") + 1e-6).all()
    noise = np.random.default_rng(0).normal(size=(21, 60))
    assert screens.sketch_for(span, X[0], noise) is None


@each_distance
@pytest.mark.parametrize("start", ["plus", "sample", "cluster"])
def test_the_thread_count_changes_no_byte(path, distance, start):
    X = oracle.blobs(0, 700, 8, 9)
    X = (X > 0).astype(float) if distance == "hamming" else X
    X[::50, 1] = np.nan
    options = {"distance": distance, "start": start, "weights": 1 + np.arange(700) % 7 / 3}
    with pytest.warns(ck.DataWarning):
        results = [ck.kmeans(X, 5, threads=count, **options) for count in (1, 2, 5)]
    assert len({tuple(output.tobytes() for output in result) for result in results}) == 1


@each_distance
@given(data=st.data(), power=st.integers(-500, 500))
def test_rescaling_leaves_labels_alone(distance, data, power):
    X, start = data.draw(oracle.problems(distance))
    scale = 1 if distance == "hamming" else 2.0**power
    expected = ck.kmeans(X, len(start), distance=distance).IDX
    assert ck.kmeans(X * scale, len(start), distance=distance).IDX.tolist() == expected.tolist()


@pytest.mark.parametrize("distance", ["sqeuclidean", "cityblock"])
@given(seed=st.integers(0, 999), shift=st.sampled_from([-3.0, 1e4, -1e8, 1.7e12]))
def test_shifting_leaves_labels_alone(path, distance, seed, shift):
    # On this grid the shift itself is exact.
    X = (oracle.blobs(seed, 80, 3, 5) * 1024).round() / 1024
    expected = ck.kmeans(X, 4, distance=distance).IDX
    assert ck.kmeans(X + shift, 4, distance=distance).IDX.tolist() == expected.tolist()


@each_distance
@settings(max_examples=8)
@given(data=st.data())
def test_no_single_move_helps_after_the_online_phase(path, distance, data):
    X, start = data.draw(oracle.problems(distance, most_rows=40))
    counts = np.random.default_rng(len(X)).integers(1, 6, len(X))
    weights = data.draw(st.sampled_from([None, counts]))
    totals = []

    def listen(event):
        if isinstance(event, Iteration):
            totals.append(event.objective())

    result = ck.kmeans(
        X, start=start, distance=distance, online_phase=True, weights=weights, display=listen
    )
    labels = result.labels

    def cost(is_member):
        repeats = 1 if weights is None else weights[is_member]
        return oracle.cluster_cost(np.repeat(X[is_member], repeats, axis=0), distance)

    costs = [cost(labels == j) for j in range(len(start))]
    assert sum(costs) == pytest.approx(result.total, abs=1e-9)
    assert (np.diff(totals) <= 1e-9).all()
    for i, own in enumerate(labels):
        is_row = np.arange(len(X)) == i
        if (labels == own).sum() > 1:
            saving = costs[own] - cost((labels == own) & ~is_row)
            for j in set(range(len(start))) - {own}:
                assert cost((labels == j) | is_row) - costs[j] >= saving - 1e-9


def test_the_online_phase_by_hand():
    # The batch phase rests at {0, 4} {7}, total 8. Moving 4 saves 2 * 4 and costs 9 / 2.
    assert ck.kmeans([0, 4, 7], start=[2, 7]).total == 8
    result = ck.kmeans([0, 4, 7], start=[2, 7], online_phase=True)
    assert (result.IDX.tolist(), result.total, result.iterations) == ([1, 2, 2], 4.5, 2)


@each_distance
@given(data=st.data())
@pytest.mark.filterwarnings("ignore:Empty cluster created")
def test_whole_weights_equal_repeated_rows(distance, data):
    X, start = data.draw(oracle.problems(distance))
    counts = np.random.default_rng(len(X)).integers(1, 5, len(X))
    weighted = ck.kmeans(X, len(start), weights=counts, distance=distance, empty_action="drop")
    repeated = np.repeat(X, counts, axis=0)
    plain = ck.kmeans(repeated, len(start), distance=distance, empty_action="drop")
    assert np.repeat(weighted.IDX, counts).tolist() == plain.IDX.tolist()
    np.testing.assert_allclose(weighted.C, plain.C, atol=1e-12)
    assert weighted.total == pytest.approx(plain.total)


@pytest.mark.parametrize("start", ["plus", "sample", "uniform", "cluster"])
def test_rows_of_weight_zero_are_labelled_but_move_nothing(path, start):
    result = ck.kmeans([0, 1, 10, 11, 9], 2, start=start, weights=[1, 1, 1, 1, 0], refine=True)
    assert sorted(result.C.ravel()) == [0.5, 10.5]
    assert result.IDX[4] == result.IDX[3]


def test_a_tie_goes_to_the_lowest_number_and_then_stays(path):
    assert ck.kmeans([0, 1, 2], start=[0, 2]).IDX.tolist() == [1, 1, 2]
    # After one step the centres are 0 and 4, and row 2 is as near to both.
    assert ck.kmeans([0, 2, 6], start=[0, 3]).IDX.tolist() == [1, 2, 2]


def test_the_empty_actions(path):
    X, start = [1, 2, 3], [2, 100]
    assert ck.kmeans(X, start=start).C.tolist() == [[2.5], [1]]
    with pytest.raises(ck.FitError, match="Empty cluster created at iteration 1"):
        ck.kmeans(X, start=start, empty_action="error")
    with pytest.warns(ck.ConvergenceWarning, match="Empty cluster"):
        dropped = ck.kmeans(X, start=start, empty_action="drop", online_phase=True)
    assert np.isnan(dropped.C[1]).all()
    assert np.isnan(dropped.D[:, 1]).all()
    assert dropped.total == 2
    assert dropped.predict([3]).tolist() == [1]
    with pytest.warns(ck.ConvergenceWarning, match="replicate 1"):
        second = ck.kmeans(X, start=[[[2], [100]], [[1], [3]]], empty_action="error")
    assert second.total == 0.5


def test_max_iter_cuts_off_with_matlabs_warning(meas):
    with pytest.warns(ck.ConvergenceWarning, match="Failed to converge in 2 iterations"):
        result = ck.kmeans(meas, 4, max_iter=2)
    assert (result.iterations, result.converged) == (2, False)
    np.testing.assert_allclose(result.C[0], meas[result.IDX == 1].mean(axis=0))


def test_the_uniform_start_fills_columns_first():
    X, first = np.array([[0, 0], [10, 100], [5, 20.0]]), []
    ck.kmeans(X, 2, start="uniform", display=first.append)
    np.testing.assert_allclose(first[0].centres(), [[8.147, 12.70], [9.058, 91.34]], atol=0.005)


def test_refine_finds_the_proven_optimum_of_iris_from_every_seed(meas):
    totals = {f"{ck.kmeans(meas, 4, refine=True, seed=seed).total:g}" for seed in range(100)}
    assert totals == {"57.2285"}


@each_distance
def test_refine_repeats_and_beats_many_replicates(distance):
    X = oracle.blobs(3, 250, 8, 30)
    X = (X > 0).astype(float) if distance == "hamming" else X
    first, second = (ck.kmeans(X, 12, distance=distance, refine=True) for _ in range(2))
    assert first.IDX.tolist() == second.IDX.tolist()
    replicated = ck.kmeans(X, 12, distance=distance, start="plus", replicates=30)
    assert first.total <= replicated.total + 1e-9
    costs = [oracle.cluster_cost(X[first.labels == j], distance) for j in range(12)]
    assert first.total == pytest.approx(sum(costs))


def test_refine_finds_every_group_of_large_data():
    groups = np.arange(60_000) % 100
    X = 12 * np.column_stack(np.divmod(groups, 10)) + oracle.blobs(0, len(groups), 2, 1)
    assert not oracle.same_partition(ck.kmeans(X, 100, start="plus").IDX, groups)
    assert oracle.same_partition(ck.kmeans(X, 100, refine=True).IDX, groups)
