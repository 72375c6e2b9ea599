import numpy as np
import pandas as pd
import pytest

import clusterkit as ck
from clusterkit.cli.main import run

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.RemedyWarning")


def month(seed, shift=0.0):
    draws = np.random.default_rng(seed)
    group = np.arange(90) % 3
    frame = pd.DataFrame(
        {
            "visits": 10.0 * group + draws.normal(size=90) + shift,
            "plan": np.array(["basic", "plus", "pro"])[group],
            "spend": np.exp(2.0 * group + draws.normal(size=90) / 4),
            "age": draws.normal(40, 9, 90),
        }
    )
    frame.loc[draws.integers(90), "visits"] = np.nan
    return frame


@pytest.mark.filterwarnings("ignore:.*missing values")
@pytest.mark.parametrize("fit", [ck.kmeans, ck.fcm])
@pytest.mark.parametrize("missing", ["skip", "median", "partial"])
def test_all_but_the_centres_is_kept(tmp_path, fit, missing):
    flags = {"exclude": "age", "categorical": "plan", "log": "spend", "standardize": True}
    old = fit(month(0), 3, names="a,b,c", missing=missing, **flags).model
    old.save(tmp_path / "may.json")
    june = month(1, shift=1.0).iloc[:, ::-1]
    for start, given in ((old, {}), (tmp_path / "may.json", {"missing": missing, **flags})):
        new = fit(june, start=start, **given)
        assert (new.columns, new.model.names) == (old.columns, old.names)
        assert repr(new.model.preparation) == repr(old.preparation)
        assert np.array_equal(new.IDX, old.assign(june))
        assert (new.model.centres - old.centres)[:, 0] == pytest.approx(1, abs=0.7)


@pytest.mark.parametrize("distance", ["sqeuclidean", "cityblock", "cosine", "correlation"])
def test_it_is_a_fit_from_the_models_centres(distance):
    may, june = np.random.default_rng(0).normal(size=(2, 200, 4))
    old = ck.kmeans(may, 4, distance=distance)
    new, expected = (
        ck.kmeans(june, start=old.model),
        ck.kmeans(june, start=old.C, distance=distance),
    )
    assert np.array_equal(new.IDX, expected.IDX)
    assert new.total == pytest.approx(expected.total)


def test_clusters_that_cross_keep_their_shapes():
    X = np.random.default_rng(0).normal(size=(400, 2)) * np.repeat([[9, 0.2], [0.2, 9]], 200, 0)
    old = ck.fcm(X, 2, distance="mahalanobis", exponent=1.5)
    new = ck.fcm(X, start=old.model)
    assert new.exponent == 1.5
    assert np.allclose(new.U, old.U, atol=0.01)


@pytest.mark.filterwarnings("ignore:.*missing values")
@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"k": 4}, "k=4"),
        ({"k": "auto"}, 'k="auto"'),
        ({"distance": "cosine"}, 'distance="cosine"'),
        ({"standardize": False}, "standardize=False"),
        ({"standardize_rows": True}, "standardize_rows=True"),
        ({"missing": "mean"}, 'missing="mean"'),
        ({"columns": "visits"}, "columns="),
        ({"log": "visits"}, "log="),
        ({"categorical": "plan"}, "categorical="),
        ({"exclude": "spend"}, '"spend" is one of the model'),
        ({"weights": "spend"}, '"spend" is one of the model'),
        ({"replicates": 3}, "replicates="),
        ({"refine": True}, "refine=True"),
    ],
)
def test_a_contradiction_is_refused(given, named):
    model = ck.kmeans(month(0), 3, columns="visits,spend", standardize=True).model
    with pytest.raises(ck.OptionError, match=named):
        ck.kmeans(month(1), start=model, **given)


def test_the_other_methods_model_is_refused():
    with pytest.raises(ck.OptionError, match="from fcm"):
        ck.kmeans([0, 1, 5, 6], start=ck.fcm([0, 1, 5, 6], 2).model)


def test_a_centre_that_takes_anothers_place_is_pointed_out():
    model = ck.kmeans([0, 1, 10, 11], start=[0, 10], names="low,high").model
    with pytest.warns(ck.DataWarning, match="cluster 2 high .* more like .* 1 low"):
        ck.kmeans([0, 1, 3, 4], start=model)


def test_the_command_takes_nameless_columns_in_order_and_spares_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    may = month(0).dropna()[["plan", "visits", "spend"]]
    ck.kmeans(may, 3, columns="visits,spend", log="spend", names="a,b,c").model.save("m.json")
    may.to_csv("june.csv", header=False, index=False)
    refit = ["kmeans", "june.csv", "--start", "m.json", "-o", "out.csv"]
    assert run([*refit, "--save", "m.json"]) == run([*refit, "--log", "2"]) == 2
    assert run([*refit, "--columns", "2-3", "--log", "3", "--save-model", "m.json"]) == 0
    model = ck.load_model("m.json")
    assert (model.columns, model.logged, model.names) == (["visits", "spend"], ["spend"], [*"abc"])


def test_a_malformed_count_is_named_by_its_own_flag():
    model = ck.kmeans([0, 1, 10, 11], 2).model
    with pytest.raises(ck.OptionError, match=r"^k must be"):
        ck.kmeans([0, 1, 10, 11], "two", start=model)


def test_centres_in_json_lines_are_no_model(tmp_path):
    (path := tmp_path / "centres.jsonl").write_text('{"x1":10}\n{"x1":0}\n')
    assert ck.kmeans([0, 1, 10, 11], start=path).IDX.tolist() == [2, 2, 1, 1]
