"""The habits of MATLAB's scripts."""

import re
import warnings

import numpy as np
import pytest
from conftest import DATA

import clusterkit as ck


def test_nargout_gives_the_first_outputs_and_computes_no_others(meas, monkeypatch):
    for fit in (ck.kmeans, ck.fcm):
        whole = tuple(fit(meas, 3))
        np.testing.assert_array_equal(fit(meas, 3, nargout=1), whole[0])
        for count in range(2, len(whole) + 1):
            np.testing.assert_equal(fit(meas, 3, nargout=count), whole[:count])
        for count in (0, 5, 1.5):
            with pytest.raises(ck.OptionError, match="nargout"):
                fit(None, 3, nargout=count)
    monkeypatch.setattr(ck.Model, "table", None)
    assert len(ck.kmeans(meas, 3, nargout=3)) == 3


def test_info_holds_every_count(meas):
    center, U, obj_fcn, info = ck.fcm(meas, nargout=4)
    assert (info.num_clusters, info.optimal_num_clusters) == (list(range(2, 12)), len(center))
    best = info.validity_index.argmin()
    listed = info.cluster_centers, info.fuzzy_partition_matrix, info.objective_fcn_value
    np.testing.assert_equal([each[best] for each in listed], [center, U, obj_fcn])
    assert [each.shape for each in listed[1]] == [(c, 150) for c in info.num_clusters]
    assert info.covariance_matrix == [None] * 10


def test_info_of_one_count(meas):
    center, U, _, info = ck.fcm(meas, 3, distance="mahalanobis", nargout=4)
    squares = ((meas - center[:, None]) ** 2).sum(axis=2)
    gap = min(((center[a] - center[a - 1]) ** 2).sum() for a in range(3))
    assert info.validity_index == pytest.approx([(U**2 * squares).sum() / 150 / gap])
    assert (info.num_clusters, info.covariance_matrix[0].shape) == ([3], (3, 4, 4))


def test_a_row_vector_is_one_column_but_a_new_row_is_a_row(meas):
    row = [[1, 2, 10, 11]]
    result = ck.kmeans(row, start=[0, 9], weights=[1, 1, 1, 3])
    assert (result.IDX.tolist(), result.C.tolist()) == ([1, 1, 2, 2], [[1.5], [10.75]])
    assert ck.fcm(np.array(row), 2).U.shape == (2, 4)
    assert ck.silhouette(row, result.IDX).shape == (4,)
    assert ck.kmeans(meas, 3).predict(meas[:1]).shape == (1,)


def test_nan_stands_for_a_default(meas):
    small = meas / 1e4
    given = ck.fcm(small, 3, exponent=np.nan, max_iter=np.nan, min_improvement=float("nan"))
    assert given.obj_fcn.tolist() == ck.fcm(small, 3).obj_fcn.tolist()


@pytest.mark.parametrize("criterion", ["calinski-harabasz", "gap", "all"])
def test_optimal_y_is_the_partition_that_was_judged(meas, criterion):
    X = np.vstack([meas[::3], [np.nan] * 4])
    with pytest.warns(ck.DataWarning):
        evaluation = ck.evalclusters(X, [2, 3, 4], criterion)
    labels, k = evaluation.optimal_y, evaluation.optimal_k
    assert (labels[-1], labels.dtype) == (0, np.int64)
    total = sum(X[labels == j].var(axis=0).sum() * (labels == j).sum() for j in range(1, k + 1))
    assert total == pytest.approx(evaluation.totals[k - 2])


def test_optimal_y_of_fcm(meas):
    evaluation = ck.evalclusters(meas, [2, 3, 4], method="fcm")
    assert evaluation.optimal_y.tolist() == ck.fcm(meas, [2, 3, 4]).IDX.tolist()


@pytest.mark.parametrize("least", [0.1, 0.01, 1e-7])
def test_a_given_min_improvement_stops_where_matlab_does(meas, path, least):
    with pytest.warns(ck.ConvergenceWarning):
        long = ck.fcm(meas, 3, start="random", min_improvement=0, max_iter=40).obj_fcn
    expected = np.argmax(np.abs(np.diff(long)) < least) + 2
    with warnings.catch_warnings(action="error"):
        result = ck.fcm(meas, 3, min_improvement=least)
    assert (result.iterations, result.converged) == (expected, True)
    assert least != 0.1 or expected == 15


@pytest.mark.parametrize("copies", [1, 100])
def test_a_stop_far_from_settled_is_kept_with_one_warning(meas, copies):
    small = np.tile(meas / 1e5, (copies, 1))
    with pytest.warns(ck.ConvergenceWarning, match="min_improvement=1e-05") as caught:
        result = ck.fcm(small, 3, min_improvement=1e-5)
    assert (len(caught), result.iterations, result.converged) == (1, 2, False)
    assert ck.fcm(small, 3).iterations > 10


def test_the_command_honours_min_improvement(cli, meas):
    np.savetxt("small.txt", meas / 1e4)
    given = cli("fcm", "small.txt", "-c", 3, "--min-improvement", "1e-5").stderr
    assert "Iteration count = 2," in given
    assert "far from settled" in given
    assert "settled" not in cli("fcm", "small.txt", "-c", 3).stderr


def test_the_manual_opens_with_an_example_that_prints_what_it_shows(capsys):
    page = (DATA.parent / "docs/matlab.md").read_text()
    code, shown = re.findall("```\\w+\n(.*?)```", page, re.S)[:2]
    exec(code, {})
    assert capsys.readouterr().out == shown


@pytest.mark.parametrize(
    ("verbose", "prints"), [(1, True), (True, True), (0.0, False), (np.nan, False)]
)
def test_display_takes_the_last_of_fcms_options(meas, capsys, verbose, prints):
    ck.fcm(meas, 3, display=verbose)
    assert ("Iteration count = 1," in capsys.readouterr().out) == prints


@pytest.mark.parametrize(
    ("given", "meant"), [("MaxIter", "max_iter"), ("Replicates", "replicates"), ("seeds", "seed")]
)
def test_an_unknown_keyword_names_the_likely_one(meas, given, meant):
    with pytest.raises(TypeError, match=f"did you mean '{meant}'"):
        ck.kmeans(meas, 3, **{given: 5})


def test_k_may_be_one_of_matlabs_matrices(meas):
    assert ck.kmeans(meas, np.array([[3.0]])).total == ck.kmeans(meas, 3).total
    assert ck.kmeans(meas, [], start=meas[::50]).C.shape == (3, 4)


def test_options_by_position_are_shown_their_spelling(meas):
    with pytest.raises(TypeError, match="replicates=5"):
        ck.kmeans(meas, 3, "Replicates", 5)
    with pytest.raises(TypeError, match="exponent=2"):
        ck.fcm(meas, 3, [2, 100, 1e-5, 0])
