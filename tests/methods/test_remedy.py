"""The remedy for a poor minimum of k-means, and the other defaults that choose for the user."""

import warnings

import numpy as np
import oracle
import pytest
from sklearn import datasets, metrics

import clusterkit as ck

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.RemedyWarning")


def separate(sizes, p, spread=12):
    random = np.random.default_rng(0)
    groups = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    middles = random.normal(size=(len(sizes), p)) * spread
    return middles[groups] + random.normal(size=(len(groups), p)), groups


@pytest.mark.parametrize("distance", oracle.DISTANCES)
def test_separate_groups_are_all_found(path, distance):
    X, groups = separate([40] * 12, 24, spread=5)
    X = (X > 0) * 1.0 if distance == "hamming" else X

    def found(**options):
        fits = (ck.kmeans(X, 12, distance=distance, seed=seed, **options) for seed in range(3))
        return [oracle.same_partition(fit.IDX, groups) for fit in fits]

    assert all(found())
    assert not all(found(start="plus"))


def test_the_remedy_says_what_it_did_and_leaves_matlabs_runs_alone(capsys):
    X, _ = separate([40] * 12, 8, spread=4)
    ours, theirs = ck.rng(0), ck.rng(0)
    plain = ck.kmeans(X, 12, start="plus", replicates=2, seed=theirs)
    with pytest.warns(ck.RemedyWarning) as caught:
        remedied = ck.kmeans(X, 12, replicates=2, seed=ours, display="final")
    (message,) = (str(warning.message) for warning in caught)
    assert all(
        part in message for part in (f"{plain.total:g}", f"{remedied.total:g}", 'start="plus"')
    )
    assert remedied.total < plain.total * (1 - 1 / 24)
    assert remedied.replicates == plain.replicates
    assert ours.rand(3).tolist() == theirs.rand(3).tolist()
    assert capsys.readouterr().out.splitlines()[2:] == [
        f"A search lowered the total from {plain.total:g} to {remedied.total:g}.",
        f"Best total sum of distances = {remedied.total:g}",
    ]
    np.testing.assert_allclose(remedied.D.min(axis=1).sum(), remedied.total)


def test_a_run_that_was_cut_off_is_left_alone():
    X, _ = separate([40] * 12, 8, spread=4)
    with pytest.warns(ck.ConvergenceWarning):
        fits = [ck.kmeans(X, 12, max_iter=1, start=start) for start in (None, "plus")]
    assert fits[0].total == fits[1].total


def test_a_small_gain_keeps_matlabs_result(meas):
    with warnings.catch_warnings(action="error"):
        assert f"{ck.kmeans(meas, 4, replicates=5).total:g}" == "57.2821"


def test_standardized_wine_ends_near_its_best_from_every_seed():
    X = datasets.load_wine().data
    totals = [ck.kmeans(X, 3, standardize=True, seed=seed).total for seed in range(30)]
    assert max(totals) * (1 - 1 / 6) <= min(totals)


def test_small_groups_beside_large_ones_in_many_columns():
    X, groups = separate([1000] * 3 + [30] * 5, 100, spread=1.2)
    assert oracle.same_partition(ck.kmeans(X, 8).IDX, groups)


def test_a_few_far_rows_that_a_sample_would_miss():
    X = np.random.default_rng(0).normal(size=(120_000, 2))
    X[[11, 50_001, 99_999]] += 220
    for seed in range(6):
        assert np.bincount(ck.kmeans(X, 2, seed=seed).labels).min() == 3


@pytest.mark.parametrize("replicates", [1, 3])
def test_predict_gives_the_training_rows_their_labels(path, replicates):
    ratings = np.random.default_rng(0).integers(1, 6, (500, 4))
    for seed in range(5):
        for X, k, distance in (([0, 2, 3], 2, "sqeuclidean"), (ratings, 4, "cityblock")):
            fit = ck.kmeans(X, k, distance=distance, replicates=replicates, seed=seed)
            assert fit.predict(X).tolist() == fit.IDX.tolist()
            assert (fit.D.argmin(axis=1) == fit.labels).all()


def test_moving_tied_rows_is_said():
    ratings = np.random.default_rng(0).integers(1, 6, (500, 4))
    with pytest.warns(ck.RemedyWarning, match="ties"):
        ck.kmeans(ratings, 4, distance="cityblock")


def test_evalclusters_remedies_each_count_with_one_warning():
    X, _ = separate([30] * 20, 8, spread=4)
    with pytest.warns(ck.RemedyWarning) as caught:
        evaluation = ck.evalclusters(X, [19, 20, 21])
    assert (len(caught), evaluation.optimal_k) == (1, 20)
    assert ck.evalclusters(X, [19, 20, 21], start="plus").totals[1] > evaluation.totals[1]


@pytest.mark.filterwarnings("ignore:.*clusters of one or two rows")
def test_evalclusters_stops_at_the_distinct_rows():
    with pytest.warns(ck.DataWarning, match="only 3 distinct"):
        assert ck.evalclusters([0, 0, 1, 1, 5, 5], "2:5").k.tolist() == [2, 3]


def test_evalclusters_scores_given_labels(meas):
    solutions = np.column_stack([np.arange(150) // 75 + 1, np.arange(150) // 50 + 1])
    expected = [metrics.calinski_harabasz_score(meas, labels) for labels in solutions.T]
    evaluation = ck.evalclusters(meas, solutions)
    np.testing.assert_allclose(evaluation.values, expected)
    assert evaluation.k.tolist() == [2, 3]
    np.testing.assert_allclose(ck.evalclusters(meas, solutions[:, 1]).values, expected[1:])


@pytest.mark.parametrize(
    "labels", [[1, 1, np.nan, 2], ["a", "a", "", "b"], ["None", "None", None, "b"]]
)
def test_rows_without_a_label_have_no_silhouette(labels):
    np.testing.assert_allclose(
        ck.silhouette([0, 1, 5, 10], labels), [1 - 1 / 100, 1 - 1 / 81, np.nan, 1]
    )


def test_fcm_chooses_among_fits_that_have_not_collapsed():
    X, _ = separate([60] * 5, 40, spread=0.75)
    result = ck.fcm(X, "2:7")
    assert (len(result.center), result.exponent < 2) == (5, True)


def test_a_column_that_varies_in_its_last_bit_is_constant():
    X = [[0, 0.1 + 0.2], [1, 0.3], [10, 0.1 + 0.2], [11, 0.3]]
    assert oracle.same_partition(ck.kmeans(X, 2, standardize=True).IDX, [0, 0, 1, 1])


def test_comparing_a_result_with_a_number_names_idx(meas):
    idx = ck.kmeans(meas, 3)
    for compare in (lambda: idx == 1, lambda: idx != 1, lambda: np.int64(1) == idx):
        with pytest.raises(TypeError, match=r"\.IDX"):
            compare()


def test_hints_of_codes_and_of_a_stand_in_for_gaps(cli, tmp_path):
    (tmp_path / "a.csv").write_text("co,nox\n2.6,166\n2.0,103\n-200,-200\n2.2,131\n-200,-200\n")
    assert "--na -200" in cli("kmeans", "a.csv", "-k", 2).stderr
    (tmp_path / "b.csv").write_text("site code,mass\n1,3.5\n1,3.6\n6,9.1\n6,9.2\n")
    assert "--exclude" in cli("kmeans", "b.csv", "-k", 2).stderr
