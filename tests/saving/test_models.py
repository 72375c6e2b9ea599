import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clusterkit as ck

MODELS = Path(__file__).parent.parent / "models"
pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.ClusterkitWarning")
FITS = [(ck.kmeans, name) for name in ("sqeuclidean", "cityblock", "cosine", "correlation")]
FITS += [(ck.fcm, name) for name in ("euclidean", "mahalanobis", "fmle")]


@pytest.mark.parametrize(("method", "distance"), FITS)
@pytest.mark.parametrize(
    ("scale", "options"),
    [(1, {}), (1e-170, {}), (1, {"standardize": True, "missing": "median"})],
    ids=["plain", "tiny", "prepared"],
)
def test_a_saved_model_predicts_its_own_fit(meas, tmp_path, method, distance, scale, options):
    X = (meas + np.random.default_rng(0).normal(size=meas.shape) / 100) * scale
    X[7, 2] = np.nan
    result = method(X, 3, distance=distance, **options)
    result.model.save(tmp_path / "m.json")
    model = ck.load_model(tmp_path / "m.json")
    np.testing.assert_array_equal(model.predict(X), result.IDX if method is ck.kmeans else result.U)
    np.testing.assert_array_equal(model.assign(X), result.IDX)
    np.testing.assert_allclose(model.centres, result.model.centres)


def test_version_1_files_open():
    rows = pd.DataFrame({"visits": [1, 9, 8], "spend": [100, np.nan, 900]})
    hard = ck.load_model(MODELS / "kmeans-v1.json")
    assert hard.columns == ["spend", "visits"]
    np.testing.assert_allclose(hard.centres, [[110, 2], [890, 8]])
    assert hard.predict(rows).tolist() == [1, 2, 2]
    soft = ck.load_model(MODELS / "fmle-v1.json")
    assert (soft.exponent, soft.min_membership, soft.covariances.shape) == (2, 0.6, (2, 2, 2))
    assert soft.assign(rows).tolist() == [1, 0, 2]


def test_predict_matches_columns_by_name_and_warns_once(cli):
    Path("feb.csv").write_text("visits;id;spend\n1,5;007;100\n9;008;\n8;009;90000\n7;010;91000\n")
    done = cli("predict", MODELS / "kmeans-v1.json", "feb.csv")
    assert [line.split(";")[1::2] for line in done.stdout.splitlines()[:3]] == [
        ["id", "cluster"],
        ["007", "1"],
        ["008", "2"],
    ]
    assert done.stderr.count('"spend" reaches 91000, far outside its training range') == 1


def test_predict_repeats_the_fit(cli, iris_csv):
    for fit in (["kmeans", "-k", 3, "--standardize"], ["fcm", "-c", 3]):
        fitted = cli(*fit, iris_csv, "--save-model", "m.json", "--emit", "idx").stdout
        assert cli("predict", "m.json", iris_csv, "--emit", "idx").stdout == fitted


def test_predict_names_a_missing_column_and_a_bad_line(cli):
    Path("a.csv").write_text("spend\n1\n")
    Path("b.csv").write_text("spend,visits\n1,2\n3,4\n5,inf\n")
    assert 'no column "visits"' in cli("predict", MODELS / "kmeans-v1.json", "a.csv").stderr
    done = cli("predict", MODELS / "kmeans-v1.json", "b.csv")
    assert (done.returncode, done.stdout) == (1, "")
    assert 'line 4, column "visits"' in done.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 4}, "upgrade"),
        ({"format": "other"}, "not a clusterkit model"),
        ({"centres": [[1], [2]]}, "shape"),
        ({"deviation": [0, 1]}, "above 0"),
        ({"distance": "fmle"}, "distance"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, change, cause):
    fields = json.loads((MODELS / "kmeans-v1.json").read_text()) | change
    (tmp_path / "m.json").write_text(json.dumps(fields))
    with pytest.raises(ck.DataError, match=cause):
        ck.load_model(tmp_path / "m.json")


def test_predict_warns_of_another_unit(cli):
    Path("feb.csv").write_text("spend,visits\n$100,1\n$900,8\n")
    done = cli("predict", MODELS / "kmeans-v1.json", "feb.csv", "-q")
    assert '"spend" is in "$", but the model was fitted in "€"' in done.stderr


def test_predict_warns_of_a_lost_percent_sign_but_not_a_lost_currency(cli):
    Path("jan.csv").write_text("rate,spend\n10%,$1\n20%,$2\n30%,$3\n")
    Path("feb.csv").write_text("rate,spend\n0.1,1\n0.3,3\n")
    cli("kmeans", "jan.csv", "-k", 2, "--save-model", "m.json")
    warning = 'Warning: column "rate" is in bare numbers, but the model was fitted in "%"\n'
    assert cli("predict", "m.json", "feb.csv", "-q").stderr == warning


def test_predict_warns_of_a_column_that_shrank_but_not_of_one_cluster_alone(meas):
    X = meas - meas.min(axis=0)  # so that smaller values stay inside the range
    model = ck.kmeans(X, 3, standardize=True).model
    with pytest.warns(ck.DataWarning, match='"x1" runs from 0 to 0.3, to one side of every'):
        model.predict(X / [12, 1, 1, 1])
    with warnings.catch_warnings(action="error"):
        model.predict(X[:50])


ODD = [[], [[]], {}, "", "x", True, None, 0, -1, 0.5, 1000, 1e308, 10**400, [1], [[1, 2]]]


def spoilt(value):
    """Odd things in its place, and in the place of its first number."""
    yield from ODD
    if isinstance(value, list):
        yield from ([first, *value[1:]] for first in spoilt(value[0]))


@pytest.mark.filterwarnings("error", "ignore::clusterkit.ClusterkitWarning")
@pytest.mark.parametrize("name", ["kmeans-v1.json", "fmle-v1.json"])
def test_a_model_with_any_field_spoilt_works_or_gets_one_line(name, tmp_path):
    fields = json.loads((MODELS / name).read_bytes())
    refusals = []
    for key, value in fields.items():
        for odd in spoilt(value):
            (tmp_path / name).write_text(json.dumps(fields | {key: odd}))
            try:
                model = ck.load_model(tmp_path / name)
                assert 0 <= model.assign([fields["low"]])[0] <= model.k
            except ck.DataError as error:
                refusals.append(str(error))
    assert all("\n" not in refusal for refusal in refusals)
    assert any('"binary_scale"' in refusal for refusal in refusals)


def test_a_log_of_version_2_has_no_scale_and_one_of_version_3_keeps_it():
    rows = pd.DataFrame({"dose": [0.004, 0.03, 0.2]})
    for name, expected in ("log-v2", [1, 1, 2]), ("log-v3", [1, 2, 2]):
        assert ck.load_model(MODELS / f"{name}.json").predict(rows).tolist() == expected


def test_both_unicode_forms_in_a_version_2_model_keep_their_clusters():
    model = ck.load_model(MODELS / "forms-v2.json")
    assert sorted(model.predict(pd.DataFrame({"city": ["Malm\xf6", "Malmo\u0308"]}))) == [1, 2]


def months(n=90):
    spend, visits = np.random.default_rng(0).normal(50 + 20 * (np.arange(n) % 3), size=(2, n))
    return pd.DataFrame({"spend": spend, "visits": visits})


def test_an_empty_column_is_not_filled(cli):
    months().to_csv("jan.csv", index=False)
    months().assign(visits=np.nan).to_csv("feb.csv", index=False)
    cli("kmeans", "jan.csv", "-k", 3, "--missing", "mean", "--save-model", "m.json")
    for model in "m.json", MODELS / "kmeans-v1.json":
        done = cli("predict", model, "feb.csv")
        assert (done.returncode, done.stdout) == (1, "")
        assert 'column "visits" has no value in 90 rows' in done.stderr


def test_many_more_gaps_are_a_warning_and_one_is_not():
    model = ck.kmeans(months(), 3, missing="mean").model
    assert model.predict(months()[:1].assign(visits=np.nan)).all()
    with pytest.warns(ck.DataWarning) as caught:
        model.predict(months(20).assign(visits=np.nan))
    assert '"visits" is empty in 20 of 20 rows, against 0% in training' in str(caught[0].message)


@pytest.mark.parametrize("n", [90, 100_000])
def test_one_far_row_does_not_widen_the_range(n, tmp_path):
    X = months(n)
    X.loc[n - 2, "spend"] = 1e6
    ck.kmeans(X, 4).model.save(tmp_path / "m.json")
    with pytest.warns(ck.DataWarning, match='"spend" reaches 5000, far outside'):
        ck.load_model(tmp_path / "m.json").predict([[5000, 70]])


def test_a_small_far_group_among_many_rows_does():
    X = months(100_000)
    X.loc[[5, 77_777], "spend"] = 1e6
    assert ck.kmeans(X, 4).model.predict([[1e6, 70]]).all()
