"""On many rows, FCM's remedies draw their starts from a weighted sample."""

import numpy as np
import oracle
import pytest

import clusterkit as ck
from clusterkit.data.dataset import prepare
from clusterkit.data.distances import SQEUCLIDEAN
from clusterkit.data.random_stream import as_stream
from clusterkit.events import ignore
from clusterkit.io.intake import as_input
from clusterkit.methods.fcm import plus_start
from clusterkit.options import PrepareOptions


def test_the_sample_keeps_a_tiny_group_and_the_mean():
    X = oracle.blobs(0, 40_000, 8, 3)
    X[123:126] += 500
    weights, samples = np.arange(len(X)) % 5 + 0.5, []
    for threads in (1, 3):
        data = prepare(as_input(X, weights, threads=threads), SQEUCLIDEAN, PrepareOptions())
        rows = plus_start.coreset(data, 4, as_stream(1), ignore).rows
        samples.append(np.column_stack([rows.whole().read(), rows.weights]))
    assert np.array_equal(*samples)
    sample, stands_for = samples[0][:, :-1], samples[0][:, -1]
    assert len(sample) < 2100
    assert np.count_nonzero(sample[:, 0] > 400) == 3
    assert np.allclose(np.average(sample, 0, stands_for), np.average(X, 0, weights), atol=0.2)


@pytest.mark.parametrize(("p", "spread"), [(2, 30), (40, 0.7)])
def test_the_remedies_end_as_they_do_on_all_the_rows(monkeypatch, p, spread):
    X = oracle.blobs(0, 3000, p, 6, spread)
    with pytest.warns(ck.RemedyWarning):
        whole = ck.fcm(X, 6)
    monkeypatch.setattr(plus_start, "_LEAST_ROWS", 700)
    monkeypatch.setattr(plus_start, "_ROWS_A_CLUSTER", 1)
    with pytest.warns(ck.RemedyWarning):
        sampled = ck.fcm(X, 6)
    assert sampled.model.exponent == whole.model.exponent
    assert sampled.objective == pytest.approx(whole.objective)
    assert oracle.same_partition(sampled.IDX, whole.IDX)
