import warnings

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clusterkit as ck

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.ClusterkitWarning")


def random_memberships(seed, c, n):
    U = ck.rng(seed).rand(c, n)
    return U / U.sum(axis=0)


@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis"])
@settings(max_examples=20)
@given(
    seed=st.integers(0, 999),
    p=st.sampled_from([1, 2, 3, 8, 11, 33]),
    c=st.integers(1, 6),
    m=st.sampled_from([1.3, 1.5, 2, 3, 4.5]),
)
def test_every_path_matches_the_oracle(path, distance, seed, p, c, m):
    X = oracle.blobs(seed, 301, p, 5)
    options = {"start": "random", "min_improvement": 0, "seed": seed, "distance": distance}
    # Each iteration is checked from the one before. At a high exponent a centre closes on a row,
    # and a whole run magnifies rounding: the oracle's own U moves by 1e-4 in wider floats.
    before, objectives = random_memberships(seed, c, len(X)), []
    for iterations in range(1, 7):
        center, U, obj_fcn = ck.fcm(X, c, exponent=m, max_iter=iterations, **options)
        centres, memberships, [objective] = oracle.fcm(X, before, m, 1, distance != "euclidean")
        before, objectives = U, [*objectives, objective]
        for ours, theirs in ((center, centres), (U, memberships), (obj_fcn, objectives)):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis", "fmle"])
def test_the_thread_count_changes_no_byte(path, distance):
    X = oracle.blobs(0, 900, 3, 4)
    results = [ck.fcm(X, 4, distance=distance, threads=count) for count in (1, 2, 5)]
    assert len({tuple(output.tobytes() for output in result) for result in results}) == 1


@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    scale=st.sampled_from([1e-170, 1e-6, 0.3, 1e5, 1e150]),
    shift=st.sampled_from([0, 1e3, -1e9]),
)
def test_units_and_offsets_leave_memberships_alone(path, seed, scale, shift):
    X = oracle.blobs(seed, 120, 3, 3, spread=6)
    assert abs(ck.fcm((X + shift) * scale, 3).U - ck.fcm(X, 3).U).max() < 0.02


@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis"])
@settings(max_examples=20)
@given(problem=oracle.problems(most_rows=80), m=st.sampled_from([1.05, 2, 6]))
def test_the_objective_never_rises(distance, problem, m):
    X, start = problem
    result = ck.fcm(X, len(start), exponent=m, distance=distance, max_iter=40)
    assert (np.diff(result.obj_fcn) <= 1e-7 * result.obj_fcn[0]).all()
    np.testing.assert_allclose(result.U.sum(axis=0), 1)


@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis", "fmle"])
def test_whole_weights_equal_repeated_rows(path, distance):
    X, counts = oracle.blobs(1, 90, 2, 3), np.arange(90) % 4
    options = {"start": X[1:4] + 0.1, "distance": distance, "standardize": True}
    weighted, plain = ck.fcm(X, weights=counts, **options), ck.fcm(X.repeat(counts, 0), **options)
    np.testing.assert_allclose(weighted.center, plain.center, atol=1e-3)
    assert weighted.objective == pytest.approx(plain.objective, rel=1e-4)


def crossed(seed):
    random, groups = np.random.default_rng(seed), np.arange(400) % 2
    along, across = random.normal(size=400) * 10, random.normal(size=400) * 0.3
    return np.column_stack([along, np.where(groups, along, -along) + across]), groups + 1


@pytest.mark.parametrize("seed", range(4))
def test_adaptive_norms_find_crossed_groups(seed):
    X, groups = crossed(seed)

    def accuracy(distance):
        share = (groups == ck.fcm(X, 2, distance=distance, seed=seed).IDX).mean()
        return max(share, 1 - share)

    assert accuracy("euclidean") < 0.8  # a straight border gets three arms of four at best
    with warnings.catch_warnings():
        warnings.simplefilter("error", ck.ConvergenceWarning)
        assert accuracy("mahalanobis") > 0.95
        assert accuracy("fmle") > 0.95


def test_fmle_ends_at_a_fixed_point_of_the_textbook_update():
    X = oracle.blobs(2, 300, 2, 3, spread=5)
    result = ck.fcm(X, 3, distance="fmle", min_improvement=1e-11, max_iter=2000)
    inverse = np.empty_like(result.U)
    for j, (v, F, u) in enumerate(zip(result.center, result.covariances, result.U, strict=True)):
        np.testing.assert_allclose(F, np.cov(X.T, aweights=u**2, bias=True), atol=1e-5)
        squared = ((X - v) @ np.linalg.inv(F) * (X - v)).sum(axis=1)
        inverse[j] = u.mean() / np.sqrt(np.linalg.det(F)) * np.exp(-squared / 2)
    np.testing.assert_allclose(result.U, inverse / inverse.sum(axis=0), atol=1e-5)
    assert np.isfinite(result.predict([[1e6, -1e6]])).all()


def test_a_constant_column_and_mixed_units_leave_mahalanobis_alone():
    X, _ = crossed(0)
    other = np.column_stack([X * [1e6, 1e-4], np.full(len(X), 7)])
    first, second = (ck.fcm(rows, 2, distance="mahalanobis", start="random") for rows in (X, other))
    assert abs(first.U - second.U).max() < 0.01


def test_cluster_volume_scales_the_objective():
    X, _ = crossed(0)
    one, four = (ck.fcm(X, 2, distance="mahalanobis", cluster_volume=v) for v in (1, 4))
    assert four.objective == pytest.approx(2 * one.objective, rel=1e-5)


def test_the_automatic_exponent(meas):
    # 1 + 31.5033 / 16 + 0.3252 * 4^-0.31683, by hand.
    assert ck.fcm(meas, 3, exponent="auto").exponent == pytest.approx(3.17856, abs=1e-4)


def test_min_membership_leaves_doubtful_rows_unlabelled():
    result = ck.fcm([0, 0, 0, 5, 10, 10, 10], start=[0, 10], min_membership=0.6)
    assert result.IDX.tolist() == [1, 1, 1, 0, 2, 2, 2]


def test_the_count_can_be_chosen():
    X = np.repeat([[0, 0], [9, 0], [0, 9], [9, 9]], 40, axis=0) + oracle.blobs(0, 160, 2, 1)
    for c in ("auto", "2:6", range(3, 6)):
        assert len(ck.fcm(X, c).center) == 4
    assert list(ck.fcm([0, 1, 10, 11], "auto").validity) == [2, 3]
    assert len(ck.fcm(np.repeat([0, 10, 20], 10), "auto").center) == 3


def test_an_unsettled_run_goes_past_100_iterations_unless_cut_off():
    X, start = np.arange(1000) / 1000, np.arange(10) / 1000
    assert ck.fcm(X, start=start).iterations > 100
    with pytest.warns(ck.ConvergenceWarning, match="Failed to converge in 100 iterations"):
        assert not ck.fcm(X, start=start, max_iter=100).converged


def test_the_remedy_leaves_matlabs_stream_alone(meas):
    used, expected = ck.rng(3), ck.rng(3)
    ck.fcm(meas, 3, seed=used)
    expected.rand(3, 150)
    assert used.rand(1) == expected.rand(1)
