"""A third method in one file: k-center, by Gonzalez's farthest-first traversal."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest

import clusterkit as ck
from clusterkit import method
from clusterkit.api.call import fit
from clusterkit.api.kmeans import KMeansModel
from clusterkit.api.results import Result
from clusterkit.options import MethodOptions, option, whole


@dataclass
class KCenterOptions(MethodOptions):
    first_row: int = option(1, "The row to begin at.", "N", whole)


class KCenterModel(KMeansModel):
    method = "kcenter"


class KCenterResult(Result):
    model_kind = KCenterModel
    iterations, converged, title = 1, True, "k-center"

    @classmethod
    def fit(cls, task):
        X = task.data.rows.take(np.arange(task.data.rows.n))
        centres = X[[task.options.first_row - 1]]
        while len(centres) < task.counts[0]:
            nearest = np.square(X[:, None] - centres).sum(axis=2).min(axis=1)
            centres = np.vstack([centres, X[nearest.argmax()]])
        return cls(task.model(KCenterModel, centres, "sqeuclidean"), task)

    def __init__(self, model, task):
        super().__init__(model, task)
        self.IDX, self.C = model.labels(self.rows, self.extent), model.centres
        self.objective = float(self.D.min(axis=1).max())

    @cached_property
    def D(self):
        return self._model.table(self.rows)


KCENTER = method.Method(
    "kcenter",
    KCenterOptions,
    KCenterResult,
    outputs=("IDX", "C", "D"),
    centres="C",
    table="D",
    summary="The smallest balls that cover the rows.",
)


@pytest.fixture(autouse=True)
def registered(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n0,0\n1,0\n10,0\n12,0\n5,9\n")
    method.register(KCENTER)
    yield
    del method.METHODS["kcenter"]


def test_it_fits_saves_loads_and_predicts(tmp_path):
    result = fit(KCENTER, tmp_path / "t.csv", 3, {"first_row": 2})
    IDX, C, _ = result
    assert (IDX.tolist(), C.tolist()) == ([1, 1, 2, 2, 3], [[1, 0], [12, 0], [5, 9]])
    assert result.objective == 4
    assert result.profile().shape[0] > 0
    result.model.save(tmp_path / "m.json")
    model = ck.load_model(tmp_path / "m.json")
    assert type(model) is KCenterModel
    assert model.predict([[11, 1], [4, 8]]).tolist() == [2, 3]


def test_it_gets_a_command(cli, tmp_path):
    assert "The smallest balls" in cli("--help").stdout
    assert "--first-row N" in cli("kcenter", "--help").stdout
    files = "--save-model", "m.json", "--save", "all.json", "--report", "r.html"
    done = cli("kcenter", "t.csv", "-k", 2, "--standardize", *files)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[:2] == ["x,y,cluster", "0,0,1"]
    assert cli("predict", "m.json", "t.csv").stdout == done.stdout
    assert json.loads((tmp_path / "all.json").read_text())["C"][0] == pytest.approx([0, 0])
    assert "k-center" in (tmp_path / "r.html").read_text()
    assert "--first-row must be" in cli("kcenter", "t.csv", "-k", 2, "--first-row", 0).stderr
