import numpy as np
import pytest
from sklearn import datasets

import clusterkit as ck
from clusterkit.data.random_stream import RandomStream
from clusterkit.evaluate.stability import best_overlaps
from clusterkit.report.content import rendered
from clusterkit.report.summary import evaluation_report, judgement_report

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.RemedyWarning")
IRIS = datasets.load_iris().data


def draws():
    return np.random.default_rng(0)


def blobs(k, n=40, p=2):
    return draws().normal(size=(k * n, p)) + 12 * np.arange(k).repeat(n)[:, None]


def text(content):
    return "\n".join(map(rendered, content))


@pytest.mark.parametrize("p", [1, 2, 6, 50])
@pytest.mark.parametrize("kind", ["normal", "uniform", "lognormal", "poisson"])
def test_one_cloud_shows_no_groups(kind, p):
    X = getattr(draws(), kind)(size=(300, p)) * np.r_[8, np.ones(p - 1)]
    assert ck.kmeans(X, 2).has_groups is False


@pytest.mark.parametrize(
    "X",
    [
        IRIS,
        datasets.load_digits().data,
        blobs(2, p=1),
        blobs(12),
        np.r_[draws().normal(size=(970, 4)), draws().normal(size=(30, 4)) + 8],
    ],
)
def test_groups_are_found_in_any_units(X):
    for scaled in (X, X * 1e-150, X + 1e9):
        assert ck.kmeans(scaled, 2).has_groups


@pytest.mark.parametrize("p", [3, 4, 12])
@pytest.mark.parametrize("how", [{"distance": "cosine"}, {"standardize_rows": True}])
def test_a_spheres_hollow_is_no_valley(how, p):
    noise = draws().normal(size=(600, p))
    assert ck.kmeans(noise, 3, **how).has_groups is False
    assert ck.kmeans(noise + 9 * np.eye(3, p).repeat(200, axis=0), 3, **how).has_groups


def test_groups_that_one_column_hides():
    result = ck.kmeans(datasets.load_wine().data, 3, stability=True)
    assert "try --standardize" in text(judgement_report(result))


def test_weights_count_towards_groups():
    X = draws().uniform(size=1500)
    assert ck.kmeans(X, 2, weights=np.where(abs(X - 0.5) < 0.2, 0.01, 1)).has_groups


def test_few_rows_give_no_verdict():
    assert ck.kmeans(draws().normal(size=(20, 2)), 2).has_groups is None


def test_dissent_is_what_the_other_criteria_pick():
    alone, among = ck.evalclusters(IRIS, range(1, 7)), ck.evalclusters(IRIS, range(1, 7), "all")
    assert (alone.optimal_k, list(alone.criteria)) == (3, ["calinski-harabasz"])
    assert alone.dissent == {name: among.choices[name] for name in ("davies-bouldin", "silhouette")}
    assert "davies-bouldin and silhouette pick 2" in text(evaluation_report(alone))


def test_evalclusters_on_noise():
    noise = draws().normal(size=(300, 6))
    assert "no groups" in text(evaluation_report(ck.evalclusters(noise, "2:4")))


def test_evalclusters_refines():
    plain, refined = (ck.evalclusters(IRIS, [5, 6], replicates=1, refine=r) for r in (False, True))
    assert refined.totals == pytest.approx([46.4462, 39.04], abs=1e-3)  # du Merle et al. 2000
    assert (plain.totals > refined.totals).any()


@pytest.mark.filterwarnings("ignore:.*clusters of one or two rows")
def test_labels_are_told_from_counts():
    labels = np.arange(150) // 50
    assert ck.evalclusters(IRIS, labels).values == pytest.approx([487.3309], abs=1e-3)
    assert ck.evalclusters(IRIS[:3], [1, 2, 3]).k.tolist() == [1, 2, 3]
    with pytest.raises(ck.OptionError, match="149 labels for 150 rows"):
        ck.evalclusters(IRIS, labels[1:] + 1)
    with pytest.raises(ck.OptionError, match="no memberships"):
        ck.evalclusters(IRIS, labels + 1, method="fcm")


def test_auto_is_the_fit_of_the_k_with_most_votes():
    chosen, plain = ck.kmeans(blobs(4), "auto"), ck.kmeans(blobs(4), 4, replicates=5)
    assert np.array_equal(chosen.IDX, plain.IDX)
    assert chosen.votes.k.tolist() == list(range(2, 11))
    assert chosen.votes.totals[2] == chosen.total


def test_auto_tries_the_counts_that_sizes_allow():
    assert ck.kmeans(blobs(3), "auto", sizes="25:50").votes.k.tolist() == [3, 4]


def test_silhouette_settles_a_tie():
    votes = ck.kmeans(IRIS, "2:4").votes
    votes.criteria["davies-bouldin"] = np.array([3.0, 2.0, 1.0])
    assert sorted(votes.choices.values()) == [2, 3, 4]
    assert votes.optimal_k == votes.choices["silhouette"]


def test_auto_warns_of_noise():
    with pytest.warns(ck.DataWarning, match="no groups"):
        ck.kmeans(draws().normal(size=(200, 3)), "auto")


def test_overlaps_by_hand():
    old, new = np.array([1, 1, 1, 2, 2, 0]), np.array([2, 2, 1, 1, 1, 1])
    assert best_overlaps(old, new, 3, None) == pytest.approx([2 / 3, 2 / 4, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    "fit", [ck.kmeans, ck.fcm, lambda X, k: ck.kmeans(X, k, distance="cityblock")]
)
def test_separate_groups_always_come_back(fit):
    X = blobs(3)
    X[5, 0] = np.nan
    with pytest.warns(ck.DataWarning, match="left out"):
        assert fit(X, 3).stability.tolist() == [1, 1, 1]


def test_a_small_far_group_comes_back_among_many_rows():
    X = np.r_[blobs(2, 5000), np.full((8, 2), 300) + draws().normal(size=(8, 2))]
    assert ck.kmeans(X, 3).stability.min() > 0.97


def test_noise_is_unstable_and_a_long_cloud_is_not():
    noise = draws().normal(size=(600, 6))
    assert ck.kmeans(noise, 4).stability.max() < 0.7
    said = text(judgement_report(ck.kmeans(noise * [9, 1, 1, 1, 1, 1], 2, stability=True)))
    assert "very stable" in said
    assert "no groups" in said


def test_quick_refits_agree_with_the_real_loop():
    quick, real = ck.kmeans(IRIS, 4, replicates=5), ck.kmeans(IRIS, 4, replicates=5, max_iter=999)
    assert quick.stability == pytest.approx(real.stability, abs=0.06)


def test_stability_draws_nothing_from_the_stream_and_ignores_threads():
    X, found = draws().normal(size=(30_000, 3)), []
    for threads, asked in ((1, True), (2, False)):
        stream = RandomStream(4)
        result = ck.kmeans(X, 3, seed=stream, threads=threads, stability=asked)
        assert (result.known_stability is not None) == asked
        found.append([stream.rand(1)[0], *result.stability])
    assert found[0] == found[1]


def test_the_verdict_ignores_the_order_of_the_rows():
    for seed in range(12):  # near the border between two verdicts
        g = np.random.default_rng(seed)
        X = g.normal(size=(g.choice([60, 3000]), 3)).round(1)
        X[::2, 0] += 2.6 if len(X) > 60 else 4.3
        found = {ck.kmeans(rows, 2).has_groups for rows in (X, X[::-1], g.permutation(X))}
        assert len(found) == 1
