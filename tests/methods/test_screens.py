"""The compiled screens, and rows that are used as they are held, against the plain step."""

import tracemalloc
from functools import partial

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clusterkit as ck
from clusterkit import native
from clusterkit.data import dataset, starts
from clusterkit.data.distances import SQEUCLIDEAN
from clusterkit.events import ignore
from clusterkit.io.intake import as_input
from clusterkit.methods.kmeans.assignment import Assignment
from clusterkit.methods.kmeans.fast import screens
from clusterkit.methods.kmeans.fast.screens import ElkanScreen, HamerlyScreen, KanungoScreen
from clusterkit.methods.kmeans.lloyd import Partition
from clusterkit.native import signatures
from clusterkit.options import PrepareOptions

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.ClusterkitWarning")
RANDOM = np.random.default_rng


@pytest.fixture
def use(monkeypatch):
    def choose(kind):
        maker = kind if kind is Assignment else partial(screens.compiled, kind)
        monkeypatch.setattr(screens, "choose_screen", lambda *_: maker)
        monkeypatch.setattr(native, "pays", lambda *_: kind is not Assignment)

    monkeypatch.setattr("clusterkit.data.rows._LEAST_BLOCK_CELLS", 1024)
    return choose


def outputs(X, k=None, **options):
    result = ck.kmeans(X, k, **options)
    found = *result, result.model.predict(X)
    return result.iterations, [output.tobytes() for output in found]


@pytest.mark.parametrize("kind", [ElkanScreen, KanungoScreen])
@pytest.mark.parametrize("distance", ["sqeuclidean", "cosine", "correlation"])
@given(data=st.data())
def test_small_problems_match_the_oracle(use, kind, distance, data):
    use(kind)
    X, start = data.draw(oracle.problems(distance, 400))
    labels, C, iterations = oracle.kmeans(X, start, distance)
    result = ck.kmeans(X, start=start, distance=distance)
    assert (result.labels.tolist(), result.iterations) == (labels.tolist(), iterations)
    np.testing.assert_allclose(result.C, C, atol=1e-12)


@pytest.mark.parametrize("distance", ["sqeuclidean", "cosine"])
@pytest.mark.parametrize(
    ("shape", "k", "kind"),
    [
        ((2500, 130), 150, ElkanScreen),
        ((2000, 400), 30, ElkanScreen),
        ((5000, 3), 260, KanungoScreen),
    ],
)
def test_float32_rows_get_their_screen_and_the_oracles_labels(
    shape, k, kind, distance, monkeypatch
):
    X = oracle.blobs(0, *shape, 200, 0.4).astype(np.float32)
    chosen, make = set(), screens.compiled
    monkeypatch.setattr(screens, "compiled", lambda *given: chosen.add(given[0]) or make(*given))
    monkeypatch.setattr(native, "pays", lambda *_: True)
    labels, _, iterations = oracle.kmeans(X.astype(float), X[:k].astype(float), distance)
    result = ck.kmeans(X, start=X[:k], distance=distance)
    assert (result.labels.tolist(), result.iterations) == (labels.tolist(), iterations)
    assert chosen == {kind}


def signs(n, p, columns=slice(None)):
    """Rows that nearly agree or oppose in every column make the largest sums of products."""
    X = RANDOM(0).normal(size=(n, p)) * 0.02
    X[:, columns] += RANDOM(1).choice([-1, 1], (n, 1))
    return X


WIDE = {
    "overlapping": lambda: oracle.blobs(1, 1200, 70, 90, 0.5),
    "bits, which tie": lambda: (RANDOM(2).random((1200, 40)) < 0.08) + np.eye(1, 40),
    "heavy tails": lambda: RANDOM(3).standard_cauchy((900, 65)) ** 3,
    "far groups": lambda: oracle.blobs(4, 900, 33, 9) + 1e7 * (np.arange(900) % 2)[:, None],
    "a stand-in value": lambda: np.vstack([oracle.blobs(5, 900, 48, 9), np.full(48, 9.97e36)]),
    "tiny units": lambda: oracle.blobs(6, 900, 64, 50, 0.5) * 1e-38,
    "rows of all sizes": lambda: oracle.blobs(7, 900, 64, 9) * np.logspace(-25, 25, 900)[:, None],
    "far from 0": lambda: oracle.blobs(8, 900, 64, 50, 0.3) + 4000,
    "signs": lambda: signs(300, 1100),
    "signs in one strand": lambda: signs(300, 1100, np.arange(1100) % 16 < 2),
}
NARROW = {
    "overlapping": lambda: oracle.blobs(1, 6000, 4, 40),
    "whole numbers": lambda: oracle.blobs(2, 6000, 2, 40, 9).round() + 0.5,
    "many equal rows": lambda: oracle.blobs(3, 200, 2, 9)[np.minimum(np.arange(6000) % 999, 199)],
    "heavy tails": lambda: RANDOM(3).standard_cauchy((6000, 3)) ** 3,
    "far groups": lambda: oracle.blobs(4, 6000, 3, 9) + 1e4 * (np.arange(6000) % 2)[:, None],
}


@pytest.mark.parametrize(
    ("distance", "dtype"), [("sqeuclidean", np.float64), ("sqeuclidean", "f"), ("cosine", "f")]
)
@pytest.mark.parametrize(
    ("kind", "make"),
    [
        pytest.param(kind, make, id=f"{kind.__name__}-{name}")
        for kind, cases in ((ElkanScreen, WIDE), (KanungoScreen, NARROW))
        for name, make in cases.items()
    ],
)
def test_awkward_data_changes_no_byte(use, kind, make, distance, dtype):
    X = make().astype(dtype)
    use(Assignment)
    expected = outputs(X.astype(float), 45, distance=distance, threads=1)
    use(kind)
    assert outputs(X, 45, distance=distance, threads=3) == expected


@pytest.mark.parametrize("kind", [ElkanScreen, KanungoScreen, HamerlyScreen])
@pytest.mark.parametrize("action", ["drop", "singleton"])
def test_weights_lost_clusters_and_short_calls_change_no_byte(use, kind, action, monkeypatch):
    X = oracle.blobs(1, 1500, 3 if kind is KanungoScreen else 40, 30, 0.7).astype(np.float32)
    start = np.stack([X[:100], X[100:200]]).astype(float)
    start[0, 7], start[0, 9], start[1, 3] = 1e30, start[0, 8], 50
    options = {"start": start, "weights": np.arange(1500) % 4 / 3, "empty_action": action}
    use(Assignment)
    expected = outputs(X.astype(float), **options)
    use(kind)
    monkeypatch.setattr(signatures, "_CELLS_A_CALL", 100_000)
    monkeypatch.setattr(screens, "_ROWS_AT_A_TIME", 70)
    monkeypatch.setattr(screens, "_BOXES_A_CALL", 3)
    assert outputs(X, **options) == expected


def test_a_run_that_goes_on_from_the_last_breaks_ties_afresh(use):
    X = WIDE["bits, which tie"]().astype(np.float32)
    data = dataset.prepare(as_input(X), SQEUCLIDEAN, PrepareOptions())
    first = np.unique(X, axis=0)[::30].astype(float)

    def labels(kind):
        use(kind)
        partition = Partition(data, len(first), 1, 9, ignore)
        for centres in (first, first[::-1], np.vstack([first[-2:0:-1], X[:2]]), first[:20]):
            partition.start(centres)
            yield partition.labels().tolist(), partition.sums.tolist()

    assert list(labels(ElkanScreen)) == list(labels(Assignment))


@pytest.mark.parametrize("distance", ["sqeuclidean", "cityblock", "cosine", "correlation"])
def test_rows_in_place_give_what_a_copy_in_doubles_does(path, distance, monkeypatch):
    X = oracle.blobs(2, 700, 70, 9).astype(np.float32)
    X.flags.writeable = False

    def everything(X):
        result = ck.kmeans(X, 6, distance=distance, start="uniform", silhouette=True)
        soft = ck.fcm(X, 3, start="plus", max_iter=3)
        return [output.tobytes() for output in (*result, result.silhouettes, *soft)]

    found = everything(X)
    monkeypatch.setattr("clusterkit.data.rows._WIDE", 1000)
    assert found == everything(X.astype(float))


@pytest.mark.parametrize("distance", ["sqeuclidean", "cosine"])
@pytest.mark.parametrize("name", WIDE)
def test_the_plus_start_in_bytes_draws_the_same_rows(use, name, distance, monkeypatch):
    X = WIDE[name]().astype(np.float32)
    monkeypatch.setattr(starts, "_BUNDLE", 64)
    options = {"distance": distance, "start": "plus", "max_iter": 1}
    use(Assignment)
    expected = outputs(X, 30, **options)
    use(ElkanScreen)
    assert outputs(X, 30, **options) == expected


@pytest.mark.parametrize("distance", ["sqeuclidean", "cosine"])
def test_a_fit_of_wide_float32_rows_takes_under_three_quarters_of_their_size(distance, monkeypatch):
    X = RANDOM(0).standard_normal((120_000, 100), np.float32)
    monkeypatch.setattr(native, "pays", lambda *_: True)
    options = {"distance": distance, "max_iter": 3, "replicates": 2, "threads": 2}
    ck.kmeans(X[:9000], 100, **options)  # loads the kernels
    tracemalloc.start()
    ck.kmeans(X, 100, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * X.nbytes


def test_an_edit_to_float32_rows_is_noticed():
    X = RANDOM(0).standard_normal((9000, 64), np.float32)
    kept, edited = (ck.kmeans(X, 3, distance="cosine", max_iter=2) for _ in range(2))
    assert kept.D.shape == (9000, 3)
    X[4321, 5] += 1
    with pytest.raises(ck.ClusterkitError, match="changed"):
        _ = edited.D
