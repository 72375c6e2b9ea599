import csv
import io

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import clusterkit as ck
from clusterkit.evaluate import criteria
from clusterkit.evaluate.comparison import agreement


@pytest.mark.parametrize("distance", [*oracle.DISTANCES, "euclidean"])
@given(data=st.data())
def test_silhouettes_match_all_pairs(distance, data):
    X, _ = data.draw(oracle.problems(distance, most_rows=500))
    labels = np.random.default_rng(len(X)).permutation(len(X)) % data.draw(st.integers(2, 6))
    pairs = oracle.distances(X, X, "sqeuclidean" if distance == "euclidean" else distance)
    np.fill_diagonal(pairs, 0)
    pairs = np.sqrt(pairs) if distance == "euclidean" else abs(pairs)
    expected = metrics.silhouette_samples(pairs, labels, metric="precomputed")
    np.testing.assert_allclose(ck.silhouette(X, labels, distance), expected, atol=1e-9)


def test_silhouettes_by_hand():
    with pytest.warns(ck.DataWarning):
        values = ck.silhouette([0, 1, np.nan, 10], [1, 1, 0, 2])
    np.testing.assert_allclose(values, [1 - 1 / 100, 1 - 1 / 81, np.nan, 1])
    far = ck.silhouette(np.array([0, 1, 10]) + 1.7e12, ["a", "a", "b"], "euclidean")
    np.testing.assert_allclose(far, [0.9, 8 / 9, 1])


@pytest.mark.parametrize("distance", ["sqeuclidean", "euclidean", "cityblock"])
def test_weighted_silhouettes_equal_repeated_rows(meas, distance):
    labels, counts = np.arange(150) // 50, 1 + np.arange(150) % 3
    weighted = ck.silhouette(meas, labels, distance, weights=counts)
    repeated = ck.silhouette(meas.repeat(counts, 0), labels.repeat(counts), distance)
    np.testing.assert_allclose(weighted.repeat(counts), repeated)


def test_criteria_match_scikit_learn(meas):
    stream = ck.rng(0)
    fits = [ck.kmeans(meas, k, replicates=5, seed=stream) for k in (2, 3, 4)]
    evaluation = ck.evalclusters(meas, [2, 3, 4], "all", seed=0)
    peers = {
        "calinski-harabasz": metrics.calinski_harabasz_score,
        "davies-bouldin": metrics.davies_bouldin_score,
        "silhouette": lambda X, labels: metrics.silhouette_score(X, labels, metric="sqeuclidean"),
    }
    for name, score in peers.items():
        np.testing.assert_allclose(evaluation.criteria[name], [score(meas, f.IDX) for f in fits])
    assert evaluation.totals.tolist() == [fit.total for fit in fits]


def test_fuzzy_indices_follow_their_formulas(meas):
    center, U, _ = ck.fcm(meas, 3)
    D = oracle.distances(meas, center, "sqeuclidean").T
    gap = np.sort(oracle.distances(center, center, "sqeuclidean"))[:, 1].min()
    expected = [(U**2 * D).sum() / 150 / gap, (U**2).sum() / 150, -(U * np.log(U)).sum() / 150]
    criteria = ck.evalclusters(meas, 3, "all", method="fcm").criteria
    np.testing.assert_allclose(np.ravel(list(criteria.values())), expected)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=2))
def test_the_adjusted_rand_index_matches_scikit_learn(pairs):
    first, second = np.array(pairs).T
    expected = metrics.adjusted_rand_score(first, second)
    assert agreement(first, 4, second, 3).adjusted_rand == pytest.approx(expected)


def test_matching_is_one_to_one():
    score = agreement(np.array([0, 0, 1, 1, 1, 2, -1]), 3, np.array([1, 1, 0, 0, 1, 0, 0]), 2)
    assert (score.matches.tolist(), score.accuracy) == ([1, 0, -1], 4 / 6)


def test_evalclusters_writes_a_line_per_k(cli, iris_csv):
    lines = list(csv.DictReader(io.StringIO(cli("evalclusters", iris_csv, "-k", "1:4").stdout)))
    assert list(lines[0]) == ["k", "total", "calinski_harabasz", "optimal"]
    assert [line["optimal"] for line in lines] == ["0", "0", "1", "0"]
    assert lines[0]["calinski_harabasz"] == ""


def test_compare_writes_a_line_per_method_and_k(cli, iris_csv):
    done = cli("compare", iris_csv, "-k", "1:4", "--truth", "species")
    *_, hard, soft = lines = list(csv.DictReader(io.StringIO(done.stdout)))
    assert len(lines) == 8
    assert (f"{float(hard['objective']):g}", soft["iterations"]) == ("57.2821", "19")
    assert int(hard["operations"]) == 150 * 4 * 4 * int(hard["iterations"])
    assert int(soft["operations"]) == 150 * 4 * 4**2 * 19
    assert float(soft["agreement"]) == 146 / 150


def test_kmeans_adds_each_rows_silhouette(cli, iris_csv, meas):
    done = cli("kmeans", iris_csv, "-k", 3, "--silhouette")
    values = [float(line["silhouette"]) for line in csv.DictReader(io.StringIO(done.stdout))]
    assert values == ck.silhouette(meas, ck.kmeans(meas, 3).IDX).tolist()


def test_rows_of_weight_zero_change_no_criterion(meas):
    plain = ck.evalclusters(meas[::5], "2:3", "all", replicates=1)
    X, weights = np.vstack([meas[::5], [[1000] * 4]]), [1] * 30 + [0]
    weighted = ck.evalclusters(X, "2:3", "all", replicates=1, weights=weights)
    for name, values in plain.criteria.items():
        np.testing.assert_allclose(weighted.criteria[name], values)


@pytest.mark.parametrize(("n", "p"), [(12, 1), (14, 3), (40, 2), (6, 9)])
@pytest.mark.filterwarnings("ignore::clusterkit.RemedyWarning")
@pytest.mark.filterwarnings("ignore:.*clusters of one or two rows")
def test_reference_sets_side_by_side_give_the_real_loops_values(n, p, monkeypatch):
    X = oracle.blobs(n, n, p, 3)
    quick = ck.evalclusters(X, "1:5", "gap", replicates=2)
    monkeypatch.setattr(criteria, "_BATCH_CELLS", 0)
    np.testing.assert_allclose(quick.values, ck.evalclusters(X, "1:5", "gap", replicates=2).values)
