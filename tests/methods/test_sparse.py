"""Sparse rows get what the oracle and dense rows get, in the library and from files."""

import json
import tracemalloc

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io, sparse

import clusterkit as ck
from clusterkit import native
from clusterkit.data.dataset import prepare, prepare_as
from clusterkit.data.distances import DISTANCES
from clusterkit.io.intake import as_input
from clusterkit.options import PrepareOptions

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.RemedyWarning")
both = pytest.mark.parametrize("distance", ["sqeuclidean", "cosine"])


def documents(seed, n=120, p=90, words=5, topics=4):
    """Unit rows of a few words each. Many share none with any start, which is all but a tie."""
    random, X = np.random.default_rng(seed), np.zeros((n, p))
    for row in X:
        chosen = random.integers(topics) * p // topics + random.integers(p // 3, size=words)
        row[chosen % p] = random.random(words) + 0.1
    return X / np.linalg.norm(X, axis=1, keepdims=True)


@pytest.fixture(params=["scipy", "compiled"])
def route(request, monkeypatch):
    monkeypatch.setattr(native, "pays", lambda name, *_: "sparse" in name and is_compiled)
    monkeypatch.setattr("clusterkit.data.rows._LEAST_BLOCK_CELLS", 16)
    is_compiled = request.param == "compiled"


@both
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), k=st.sampled_from([1, 2, 5, 9, 35]))
def test_the_oracle_for_any_threads(route, distance, seed, k):
    X = documents(seed)
    labels, C, iterations = oracle.kmeans(X, X[:k], distance)
    S = sparse.csr_array(X)
    one, three = (ck.kmeans(S, start=S[:k], distance=distance, threads=t) for t in (1, 3))
    assert (one.labels.tolist(), one.iterations) == (labels.tolist(), iterations)
    assert np.allclose(one.C, C, rtol=1e-13, atol=0)
    assert np.allclose(one.D, oracle.distances(X, C, distance))
    assert one.total == pytest.approx(one.D.min(axis=1).sum())
    assert all(np.array_equal(a, b) for a, b in zip(one, three, strict=True))


@pytest.mark.parametrize("start", [None, "plus", "sample", "uniform", "cluster"])
@pytest.mark.parametrize("weight", [None, 1.0, 1e40])
def test_every_start_gives_the_dense_result(route, start, weight):
    X = documents(1)
    weights = weight and np.arange(len(X)) % 4 * weight
    options = {"start": start, "weights": weights, "replicates": 2, "seed": 3}
    dense, ours = ck.kmeans(X, 4, **options), ck.kmeans(sparse.coo_matrix(X), 4, **options)
    assert np.array_equal(ours.IDX, dense.IDX)
    assert np.allclose(ours.C, dense.C, rtol=1e-14, atol=0)
    assert np.allclose(ours.sumd, dense.sumd)


@pytest.mark.parametrize("change", [lambda X: X * 1e-170, lambda X: X * 1e140, lambda X: X + 1e8])
def test_extreme_values_and_ties(route, change):
    X = np.ceil(documents(2, n=60, p=30) * 3)
    start = change(X[:5])
    dense, ours = (ck.kmeans(form(change(X)), start=start) for form in (np.array, sparse.csr_array))
    assert np.array_equal(ours.IDX, dense.IDX)
    assert np.allclose(ours.sumd, dense.sumd, atol=0)


@pytest.mark.filterwarnings("ignore::clusterkit.ConvergenceWarning")
@pytest.mark.parametrize("action", ["singleton", "drop"])
def test_an_empty_cluster(route, action):
    X = documents(3) * np.linspace(1, 2, 120)[:, None]
    options = {"start": np.vstack([X[:3], np.full(90, 9.0)]), "empty_action": action}
    dense, ours = ck.kmeans(X, **options), ck.kmeans(sparse.csr_array(X), **options)
    assert np.array_equal(ours.IDX, dense.IDX)
    assert np.allclose(ours.D, dense.D, equal_nan=True)
    assert np.array_equal(ours.predict(sparse.csr_array(X)), dense.IDX)


@both
def test_merged_groups_are_remedied(distance):
    groups = np.repeat(np.arange(20), 30)
    X = np.kron(np.eye(20)[groups], np.ones(6)) * np.random.default_rng(0).uniform(1, 3, (600, 120))
    fits = [
        [ck.kmeans(sparse.csr_array(X), 20, distance=distance, start=start, seed=s) for s in (0, 1)]
        for start in ("plus", None)
    ]
    assert not all(oracle.same_partition(fit.IDX, groups) for fit in fits[0])
    assert all(oracle.same_partition(fit.IDX, groups) for fit in fits[1])


def test_no_dense_copy_is_made():
    random, n, p = np.random.default_rng(0), 3000, 150_000
    cells = np.repeat(np.arange(n), 8), random.zipf(1.2, 8 * n) % p
    X = sparse.coo_array((random.random(8 * n), cells), (n, p))
    tracemalloc.start()
    result = ck.kmeans(X, 3, distance="cosine")
    labels, D, peak = result.predict(X), result.D, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * p / 50
    assert np.array_equal(labels, result.IDX)
    assert np.array_equal(D.argmin(axis=1), result.labels)


def test_the_profile_is_that_of_dense_rows():
    X, weights = documents(7), np.arange(120) % 3
    dense, ours = (ck.kmeans(Y, 3, weights=weights).profile() for Y in (X, sparse.csr_array(X)))
    assert ours["column"].tolist() == dense["column"].tolist()
    assert np.allclose(ours.iloc[:, 2:], dense.iloc[:, 2:], equal_nan=True)


def test_the_callers_matrix_is_left_alone():
    parts = [1.0, 2, 3, 0, 9], [1, 0, 1, 0, 1], [0, 3, 4, 5]
    X = sparse.csr_matrix(parts)
    assert ck.kmeans(X, start=[[2, 4], [0, 0], [0, 9]]).C.tolist() == [[2, 4], [0, 0], [0, 9]]
    assert (X.data.tolist(), X.indices.tolist(), X.indptr.tolist()) == parts


def test_empty_and_incomplete_rows_are_left_out():
    X = documents(4)
    X[[0, 50]], X[7, 3] = 0, np.nan
    S = sparse.csr_array(X)
    with pytest.warns(ck.DataWarning) as caught:
        result = ck.kmeans(S, 3, distance="cosine")
    assert "1 of 120 rows has missing" in str(caught[0].message)
    assert "2 of 120 rows have only zeros" in str(caught[1].message)
    rest = ck.kmeans(sparse.csr_array(np.delete(X, [0, 7, 50], axis=0)), 3, distance="cosine")
    assert np.array_equal(result.IDX, np.insert(rest.IDX, [0, 6, 48], 0))
    assert np.flatnonzero(np.isnan(result.D[:, 0])).tolist() == [0, 7, 50]
    with pytest.warns(ck.DataWarning, match="could not be assigned"):
        assert np.array_equal(result.predict(S), result.IDX)
    with pytest.warns(ck.DataWarning, match="only zeros"):
        assert result.predict(S[[0]]).tolist() == [0]


@pytest.mark.parametrize(
    "call",
    [
        lambda X: ck.kmeans(X, 2, standardize=True),
        lambda X: ck.kmeans(X, 2, missing="mean"),
        lambda X: ck.kmeans(X, 2, distance="correlation"),
        lambda X: ck.kmeans(X, 2, distance="cityblock"),
        lambda X: ck.kmeans(X, 2, refine=True),
        lambda X: ck.kmeans(X, 2, silhouette=True),
        lambda X: ck.kmeans(X, "auto"),
        lambda X: ck.kmeans(X, 2).has_groups,
        lambda X: ck.kmeans(X, 2).plot("silhouette"),
        lambda X: ck.fcm(X, 2),
        lambda X: ck.evalclusters(X, k=[2, 3]),
        lambda X: ck.kmeans(X.toarray(), 2, standardize=True).predict(X),
        lambda X: ck.fcm(X.toarray(), 2).predict(X),
    ],
)
def test_what_would_make_them_dense_is_refused(call):
    with pytest.raises(ck.OptionError, match="would make the sparse rows dense"):
        call(sparse.csr_array(documents(0)))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 0], [0, np.inf]], "infinite"),
        ([[0, 0], [0, 0]], "1 distinct row"),
        ([[1j, 0], [0, 1]], "real numbers"),
    ],
)
def test_bad_rows(X, message):
    with pytest.raises(ck.DataError, match=message):
        ck.kmeans(sparse.csr_array(X), 2)


@pytest.mark.parametrize("name", ["x.npz", "x.mtx", "x.mat"])
def test_files(cli, name):
    X = sparse.csr_array(documents(5))
    sparse.save_npz("x.npz", X), io.mmwrite("x.mtx", X), io.savemat("x.mat", {"X": X})
    expected = ck.kmeans(X, 4, distance="cosine")
    fit = cli("kmeans", name, "-k", 4, "--distance", "cosine", "--save-model", "m.json")
    assert fit.stdout.split() == ["cluster", *map(str, expected.IDX)]
    assert "high x" in fit.stderr.partition("what sets it apart")[2]
    assert cli("predict", "m.json", name).stdout == fit.stdout
    table = cli("predict", "m.json", name, "--emit", "D").stdout.splitlines()[1:]
    assert np.allclose(np.loadtxt(table, delimiter=","), expected.D)
    assert cli("kmeans", name, "-k", 4, "-o", name).returncode == 2
    assert cli("kmeans", name, "--start", "m.json").stdout == fit.stdout
    assert "sparse rows dense" in cli("fcm", name, "-c", 4).stderr


def test_a_files_columns_are_chosen_by_position(cli):
    X = documents(6)
    X[:, 0], X[:, 1] = np.arange(120) % 3, np.arange(120) % 2
    sparse.save_npz("x.npz", sparse.csc_array(X))
    flags = "--weights", 1, "--truth", 2, "--exclude", 3, "--save-model", "m.json"
    fit = cli("kmeans", "x.npz", "-k", 3, *flags, "--emit", "json")
    expected = ck.kmeans(X[:, 3:], 3, weights=X[:, 0]).IDX.tolist()
    assert json.loads(fit.stdout)["IDX"] == expected
    assert "Matched accuracy" in fit.stderr
    assert cli("predict", "m.json", "x.npz").stdout.split()[1:] == list(map(str, expected))
    sparse.save_npz("y.npz", sparse.csc_array(X[:, :9]))
    assert "9 columns, but the model has 87" in cli("predict", "m.json", "y.npz").stderr


def test_a_workbook_need_not_hold_the_columns(cli):
    sparse.save_npz("x.npz", sparse.eye_array(4, 17_000, format="csr"))
    assert cli("kmeans", "x.npz", "-k", 2, "-o", "x.xlsx").returncode == 0


def test_dense_and_damaged_archives(cli):
    np.savez("one.npz", X=[[0.0], [1], [9]]), np.savez("two.npz", X=[1], y=[2])
    np.savez("cut.npz", format="csr", shape=[2, 2], data=[1, 1], indices=[0, 7], indptr=[0, 1, 2])
    assert cli("kmeans", "one.npz", "--start", "0;9").stdout.split()[1:] == ["0,1", "1,1", "9,2"]
    assert "holds X, y" in cli("kmeans", "two.npz", "-k", 1).stderr
    assert "damaged sparse matrix" in cli("kmeans", "cut.npz", "-k", 1).stderr


def test_an_empty_list_of_logs_asks_for_nothing():
    assert ck.kmeans(sparse.csr_array([[0, 1], [0, 2], [9, 0]]), 2, log=[]).total == 0.5


def test_they_are_prepared_by_the_calls_that_prepare_dense_rows():
    source = as_input(sparse.csr_array([[0.0, 0], [3, 4], [np.nan, 1], [0, 2]]))
    with pytest.warns(ck.DataWarning) as given:
        learned = prepare(source, DISTANCES["cosine"], PrepareOptions())
    with pytest.warns(ck.DataWarning) as given_again:
        again = prepare_as(source, learned.preparation, PrepareOptions())
    assert [str(warning.message) for warning in (*given, *given_again)] == 2 * [
        "1 of 4 rows has missing values and was left out",
        "1 of 4 rows has only zeros, and so no cosine distance, and was left out",
    ]
    for data in (learned, again):
        numbers, values, working = data.head(5)
        assert data.rows.is_sparse
        assert numbers.tolist() == [2, 4]
        assert (values.tolist(), working.tolist()) == ([[3, 4], [0, 2]], [[0.6, 0.8], [0, 1]])
