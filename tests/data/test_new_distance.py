"""A distance defined outside the package."""

import numpy as np
import oracle
import pytest

import clusterkit as ck
from clusterkit import options
from clusterkit.data import distances


class Chebyshev(distances.Distance):
    name = "chebyshev"
    power = 1

    def paired(self, X, anchors):
        return np.abs(X - anchors).max(axis=1)


@pytest.fixture
def X(monkeypatch):
    monkeypatch.setattr(options, "DISTANCES", options.DISTANCES)
    distances.register(Chebyshev())
    yield oracle.blobs(3, 5000, 5, 9)
    del distances.DISTANCES["chebyshev"]


def test_labels_and_totals_are_the_oracles(X, path):
    labels, C, iterations = oracle.kmeans(X, X[:6], "chebyshev")
    result = ck.kmeans(X, start=X[:6], distance="chebyshev", threads=3)
    assert (result.IDX - 1).tolist() == labels.tolist()
    assert result.iterations == iterations
    assert (labels != oracle.kmeans(X, X[:6], "sqeuclidean")[0]).any()
    D = oracle.distances(X, C, "chebyshev")
    np.testing.assert_allclose(result.D, D)
    np.testing.assert_allclose(result.sumd, np.bincount(labels, D.min(axis=1)))
    assert result.model.predict(X).tolist() == result.IDX.tolist()


def test_silhouettes_are_the_oracles(X, path):
    X = X[:600]
    result = ck.kmeans(X, 4, distance="chebyshev", silhouette=True)
    is_member = result.IDX[:, None] == np.arange(1, 5)
    means = oracle.distances(X, X, "chebyshev") @ is_member / (is_member.sum(axis=0) - is_member)
    own, other = means[is_member], np.where(is_member, np.inf, means).min(axis=1)
    np.testing.assert_allclose(result.silhouettes, (other - own) / np.maximum(own, other))


def test_the_plus_start_measures_by_it(X, path):
    chosen, tickets = [], np.ones(len(X))
    for share in np.random.RandomState(1).rand(6):
        chosen.append(tickets.cumsum().searchsorted(share * tickets.sum(), "right"))
        tickets = oracle.distances(X, X[chosen], "chebyshev").min(axis=1)
    result = ck.kmeans(X, 6, start="plus", distance="chebyshev", seed=1)
    assert (result.IDX - 1).tolist() == oracle.kmeans(X, X[chosen], "chebyshev")[0].tolist()


def test_single_row_moves_are_refused(X):
    with pytest.raises(ck.OptionError, match="chebyshev distance cannot be used with online"):
        ck.kmeans(X, 3, distance="chebyshev", online_phase=True)
