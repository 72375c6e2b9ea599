import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import cluster, config_context
from sklearn.base import clone, is_clusterer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, estimator_html_repr

import clusterkit as ck

both = pytest.mark.parametrize("kind", [ck.KMeans, ck.FuzzyCMeans])
WEIGHTS = np.arange(150) % 4 + 0.5
KNOWN_FAILURES = {
    # These want scikit-learn's own words, or a TypeError.
    "check_all_zero_sample_weights_error",
    "check_complex_data",
    "check_dtype_object",
    "check_estimators_empty_data_messages",
    # Repeated rows draw other starts, in scikit-learn's KMeans too.
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
}


@both
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(kind):
    results = estimator_checks.check_estimator(kind(2), on_fail=None, on_skip=None)
    assert {each["check_name"] for each in results if each["status"] == "failed"} <= KNOWN_FAILURES
    for name in (
        "clustering",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform_polars",
    ):
        getattr(estimator_checks, f"check_{name}")(kind.__name__, kind(2))


@pytest.mark.parametrize("given", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
def test_kmeans_agrees_with_scikit_learn(meas, given):
    start = meas[[0, 60, 120]]
    ours = ck.KMeans(3, init=start).fit(given(meas), sample_weight=WEIGHTS)
    theirs = cluster.KMeans(3, init=start, tol=0).fit(meas, sample_weight=WEIGHTS)
    new = meas[::3] + 0.01
    assert np.array_equal(ours.labels_, theirs.labels_)
    assert np.array_equal(ours.predict(given(new)), theirs.predict(new))
    assert ours.cluster_centers_ == pytest.approx(theirs.cluster_centers_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.transform(given(new)) == pytest.approx(theirs.transform(new))
    assert ours.score(given(meas), None, WEIGHTS) == pytest.approx(
        theirs.score(meas, None, WEIGHTS)
    )


def test_fuzzy_outputs_follow_from_the_centres(meas):
    model = ck.FuzzyCMeans(3, exponent=3, random_state=4).fit(meas)
    assert np.array_equal(model.cluster_centers_, ck.fcm(meas, 3, exponent=3, seed=4).center)
    distances = np.linalg.norm(meas[:, None] - model.cluster_centers_, axis=2)
    U = 1 / distances / (1 / distances).sum(axis=1, keepdims=True)
    assert model.transform(meas) == pytest.approx(distances)
    assert model.predict_proba(meas) == pytest.approx(U)
    assert np.array_equal(model.predict(meas), U.argmax(axis=1))
    assert model.score(meas) == pytest.approx(-(U**3 * distances**2).sum())


@pytest.mark.parametrize(
    "model",
    [
        ck.KMeans(3, distance="cosine"),
        ck.KMeans(3, standardize=True, n_init=3, init="k-means++"),
        ck.FuzzyCMeans(3, standardize=True),
        ck.FuzzyCMeans(3, distance="mahalanobis"),
    ],
    ids=repr,
)
def test_the_score_of_the_training_rows_is_the_inertia(meas, model):
    model.fit(meas, sample_weight=WEIGHTS)
    assert model.score(meas, None, WEIGHTS) == pytest.approx(-model.inertia_, rel=1e-4)


@both
@pytest.mark.filterwarnings("ignore::clusterkit.DataWarning")
def test_a_search_over_a_pipeline(kind, iris_csv):
    frame = pd.read_csv(iris_csv).iloc[:, :4].set_axis(range(100, 250))
    name = kind.__name__.lower()
    steps = make_pipeline(StandardScaler(), kind()).set_output(transform="pandas")
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(steps, {f"{name}__n_clusters": np.array([2, 3])}, cv=folds)
    best = pickle.loads(pickle.dumps(search.fit(frame))).best_estimator_
    assert best.transform(frame).columns.tolist() == [f"{name}{j}" for j in range(3)]
    assert best.transform(frame).index.equals(frame.index)
    assert best[-1].feature_names_in_.tolist() == frame.columns.tolist()
    assert is_clusterer(best)
    assert kind.__name__ in estimator_html_repr(best)
    with pytest.raises(NotFittedError):
        clone(best[-1]).predict(frame)
    with config_context(transform_output="pandas"):
        assert isinstance(kind(2).fit_transform(frame.to_numpy()), pd.DataFrame)


@both
def test_every_column_is_a_feature_and_names_are_followed(kind, meas):
    frame = pd.DataFrame({"id": np.arange(150), "cluster": meas[:, 0], "w": WEIGHTS})
    model = kind(2).fit(frame, sample_weight=frame["w"])
    assert model.cluster_centers_.shape == (2, 3)
    assert np.array_equal(model.predict(frame.iloc[:, ::-1]), model.labels_)
    assert np.array_equal(model.predict(frame.to_numpy()), model.labels_)
    assert np.array_equal(model.fit(frame.to_numpy()).predict(frame), model.labels_)
    assert not hasattr(model, "feature_names_in_")


@both
@pytest.mark.filterwarnings("ignore:1 of 150 rows could not be assigned")
def test_categories_and_gaps(kind, iris_csv):
    frame = pd.read_csv(iris_csv)
    model = kind(3, categorical=["species"]).fit(frame)
    assert (model.n_features_in_, model.cluster_centers_.shape) == (5, (3, 7))
    frame.iloc[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(frame)
    with pytest.warns(ck.DataWarning):
        assert model.set_params(missing="skip").fit_predict(frame)[0] == -1


@both
def test_matlabs_habits_do_not_reach_them(kind, meas):
    assert kind(1).fit([[1, 2, 3]]).cluster_centers_.tolist() == [[1, 2, 3]]
    with pytest.raises(ValueError, match="Reshape"):
        kind(1).fit([1, 2, 3])
    before = kind(6).fit(meas).cluster_centers_
    ck.rng(5)
    assert np.array_equal(kind(6).fit(meas).cluster_centers_, before)
    assert ck.rand() == ck.rng(5).rand()


@both
def test_they_hold_no_rows(kind):
    model = kind(2, max_iter=50).fit(
        np.random.default_rng(0).random((3000, 20)) + np.arange(3000)[:, None] % 2
    )
    assert len(pickle.dumps(model)) < model.labels_.nbytes + 5000


def test_scikit_learn_is_not_imported():
    code = (
        "import sys, clusterkit as ck\n"
        "for kind in ck.KMeans, ck.FuzzyCMeans: kind(2).fit_transform([[0], [1], [9]])\n"
        "assert not {'sklearn', 'pandas', 'pyarrow'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.filterwarnings("ignore::clusterkit.ClusterkitWarning")
@pytest.mark.parametrize("how", [{"init": "k-means++"}, {"init": "random"}, {}, {"max_iter": 1}])
def test_labels_are_what_predict_gives(how):
    X = np.random.default_rng(0).integers(1, 6, (500, 5)).astype(float)
    model = ck.KMeans(4, distance="cityblock", **how).fit(X)
    assert model.labels_.tolist() == model.predict(X).tolist()
    assert model.inertia_ == -model.score(X)
