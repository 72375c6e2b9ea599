"""`--categorical` and `--log`, against pandas and NumPy."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import clusterkit as ck
from clusterkit.io.formats import typed

MODELS = Path(__file__).parent.parent / "models"
pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.ConvergenceWarning")


def customers(n=240):
    draw = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "name": [f"c{row}" for row in range(n)],
            "plan": draw.choice(["basic", "gold", "None", ""], n),
            "spend": draw.lognormal(4, 1.2, n).round(2),
            "senior": draw.integers(0, 2, n),
            "age": draw.integers(18, 80, n),
            "active": draw.random(n) < 0.7,
            "zone": draw.choice([2, 10, 7], n),
        }
    )


def columns_of(frame, **options):
    return ck.kmeans(frame, 1, **options).columns


@pytest.mark.parametrize("method", [ck.kmeans, ck.fcm])
def test_a_fit_is_that_of_the_table_prepared_by_hand(method):
    frame = customers()
    result = method(frame, 2, categorical="plan,zone", log="spend", standardize=True, start="plus")
    by_hand = pd.get_dummies(frame, columns=["plan", "zone"], prefix_sep="=")[result.columns]
    scale = max(frame.spend.min(), np.exp(np.log(frame.spend).mean()) / 100)
    by_hand = by_hand.astype(float).assign(spend=np.log1p(frame.spend / scale))
    numeric = ["spend", "senior", "age", "active"]
    mean, deviation = by_hand[numeric].mean(), by_hand[numeric].std()
    by_hand[numeric] = (by_hand[numeric] - mean) / deviation
    expected = method(by_hand, 2, start="plus")
    assert result.IDX.tolist() == expected.IDX.tolist()
    centres = pd.DataFrame(expected.model.centres, columns=result.columns)
    centres[numeric] = centres[numeric] * deviation + mean
    centres["spend"] = np.expm1(centres.spend) * scale
    np.testing.assert_allclose(result.model.centres, centres, atol=1e-9)
    assert result.columns[:5] == ["plan=", "plan=None", "plan=basic", "plan=gold", "spend"]
    assert result.columns[-3:] == ["zone=2", "zone=7", "zone=10"]


def test_auto_takes_flags_and_text_with_few_levels():
    schema = ck.kmeans(customers(), 2, categorical="auto").model.schema
    assert list(schema.levels) == ["plan", "senior", "active"]
    assert schema.levels["active"] == ["False", "True"]
    for levels, rows, is_taken in [
        (50, 250, True),
        (50, 249, False),
        (51, 300, False),
        (5, 10, True),
        (6, 11, False),
    ]:
        frame = pd.DataFrame(
            {"x": np.arange(rows) / 2, "t": [f"t{i % levels}" for i in range(rows)]}
        )
        assert len(columns_of(frame, categorical="auto")) == 1 + levels * is_taken


def test_auto_goes_by_all_the_rows_not_the_first_block(monkeypatch):
    monkeypatch.setattr(typed, "BLOCK_CELLS", 1)
    early = np.arange(900) < 300
    frame = pd.DataFrame(
        {
            "count": np.where(early, 0, np.arange(900) % 5),
            "note": np.where(early, "same", [f"n{row}" for row in range(900)]),
            "late": np.where(early, np.nan, np.arange(900) % 2),
            "grade": np.where(early, "3", "high"),
        }
    )
    expected = ["count", "late=", "late=0", "late=1", "grade=3", "grade=high"]
    assert columns_of(frame, categorical="auto") == expected


@pytest.mark.parametrize("command", [["kmeans", "-k"], ["fcm", "--exponent", 1.3, "-c"]])
def test_a_model_scores_a_raw_file_in_any_format(cli, command):
    frame = customers()
    frame.to_csv("jan.csv", index=False)
    flags = ["--categorical", "auto", "--log", "auto", "--standardize", "--save-model", "m.json"]
    fitted = cli(*command, 3, "jan.csv", *flags, "--emit", "idx")
    assert 'logged: "spend".' in fitted.stderr
    assert json.loads(Path("m.json").read_text())["version"] == 3
    other = frame.iloc[:, ::-1].astype({"senior": float}).replace({"plan": {"": None}})
    other.to_parquet("feb.parquet")
    other.rename(columns=str.upper).to_csv("feb.csv", index=False, na_rep="NA")
    for name in ("jan.csv", "feb.parquet", "feb.csv"):
        done = cli("predict", "m.json", name, "--emit", "idx")
        assert (done.stdout, "Warning" in done.stderr) == (fitted.stdout, False)
    assert ck.load_model("m.json").assign(other).tolist() == list(
        map(int, fitted.stdout.split()[1:])
    )


def test_an_unseen_level_sets_no_column(cli):
    Path("jan.csv").write_text("x,plan\n0,a\n0,a\n2,b\n2,b\n")
    Path("feb.csv").write_text("x,plan\n0,a\n0,new\n")
    cli("kmeans", "jan.csv", "--start", "0,1,0;2,0,1", "--categorical", 2, "--save-model", "m.json")
    done = cli("predict", "m.json", "feb.csv", "--emit", "D")
    assert done.stdout.split()[1:] == ["0,6", "1,5"]
    assert done.stderr.count("Warning") == done.stderr.count('"plan" has "new" in 1 row') == 1
    with pytest.warns(ck.DataWarning, match="has not seen"):
        assert ck.load_model("m.json").predict(pd.read_csv("feb.csv")).tolist() == [1, 1]


def test_columns_may_be_named_by_an_index_or_one_position():
    frame = customers()[["plan", "spend"]]
    model = ck.kmeans(frame, 2, categorical=frame.columns[:1], log=2).model
    assert (list(model.schema.levels), model.logged) == (["plan"], ["spend"])
    with pytest.raises(ck.OptionError, match="log takes columns, not True"):
        ck.kmeans(frame, 2, log=True)


def test_an_array_has_codes_by_position():
    X = np.array([[0.0, 3], [0.1, 3], [5, 8], [5.1, np.nan]])
    result = ck.kmeans(X, 2, categorical=[2])
    assert result.columns == ["x1", "x2=", "x2=3", "x2=8"]
    assert result.predict(X).tolist() == result.IDX.tolist()


def test_levels_are_agreed_over_partitions():
    frame = customers().sort_values(["plan", "zone"], ignore_index=True)
    frame["visits"] = np.arange(len(frame)) // 100  # 0 and 1 in the early partitions
    options = {"categorical": "auto", "log": "auto", "standardize": True}
    whole, parts = (ck.kmeans(X, 3, **options) for X in (frame, dd.from_pandas(frame, 8)))
    assert parts.columns == whole.columns
    assert parts.IDX.tolist() == whole.IDX.tolist()


def test_a_scratch_file_changes_nothing():
    frame = pd.DataFrame({"t": [f"t{row % 400}" for row in range(6000)], "x": np.arange(6000.0)})
    options = {"categorical": "t", "log": "x", "max_iter": 300}
    spilled, placeholders = (
        ck.kmeans(frame, 2, max_memory=size, **options) for size in ("1MB", None)
    )
    np.testing.assert_array_equal(spilled.C, placeholders.C)


def test_starts_and_centres_of_a_log_are_in_the_datas_units():
    result = ck.kmeans([-3, -63, 1, 7], start=[-50, 50], log="1")
    np.testing.assert_allclose(result.C, [[-15], [3]])
    assert result.total == pytest.approx(10 * np.log(2) ** 2)
    assert result.model.logged == ["x1"]


def test_auto_logs_neither_flags_nor_a_lone_typo():
    frame = customers().assign(senior=np.arange(240) < 5)
    frame.loc[0, "age"] = 4000
    assert ck.kmeans(frame, 2, log="auto").model.logged == ["spend"]


def test_standardized_rows_are_logged_first():
    X = np.random.default_rng(0).lognormal(2, size=(30, 4)).round()
    X[:4] = 1 + 5 * np.eye(4)  # counts from 1 keep the plain formula
    result = ck.kmeans(X, 2, log="1-4", standardize_rows=True)
    np.testing.assert_allclose(result.C, ck.kmeans(np.log1p(X), 2, standardize_rows=True).C)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--categorical", "name"], 'in column "name" is past the limit of 1,000'),
        (["--categorical", "nope"], 'no column "nope"'),
        (["--categorical", "plan", "--columns", "age"], "--columns must name it too"),
        (["--categorical", "plan", "--standardize-rows"], "would mix levels"),
        (["--categorical", "zone", "--log", "zone"], '"zone" is a category'),
        (["--log", "plan"], '"plan" is not one of the columns clustered on'),
        (["--log", "senior", "--distance", "hamming"], "cannot be logged"),
    ],
)
def test_refusals(cli, flags, message):
    customers(1200).to_csv("in.csv", index=False)
    done = cli("kmeans", "in.csv", "-k", 2, *flags)
    assert done.returncode
    assert message in done.stderr


def test_only_a_model_that_needs_it_is_version_2(tmp_path):
    frame = customers()[["age", "zone"]]
    ck.kmeans(frame, 2, categorical="auto", log="auto").model.save(tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text())["version"] == 1


def test_version_2_files_open():
    rows = pd.DataFrame({"plan": ["basic", "gold", "gold"], "spend": [10, 900, np.nan]})
    hard = ck.load_model(MODELS / "kmeans-v2.json")
    np.testing.assert_allclose(hard.centres, [[1, 0, 19], [0, 1, 1999]])
    with pytest.warns(ck.DataWarning, match="could not be assigned"):
        assert hard.predict(rows).tolist() == [1, 2, 0]
    assert ck.load_model(MODELS / "fcm-v2.json").assign(rows).tolist() == [1, 2, 2]


@pytest.mark.parametrize("damage", [{"levels": {"plan": ["new"]}}, {"levels": 3}, {"log": [1]}])
def test_damaged_version_2_keys_are_refused(tmp_path, damage):
    fields = json.loads((MODELS / "kmeans-v2.json").read_text()) | damage
    (tmp_path / "m.json").write_text(json.dumps(fields))
    with pytest.raises(ck.DataError, match="is damaged"):
        ck.load_model(tmp_path / "m.json")


@pytest.mark.parametrize("unit", [1e-6, 1e6, 1e-200, 1e200])
@pytest.mark.parametrize("log", ["spend", "auto"])
def test_the_log_does_not_depend_on_the_unit(unit, log):
    frame = customers()[["spend", "age"]]
    frame.loc[:20, "spend"] = 0
    plain, other = (ck.kmeans(X, 3, log=log, standardize=True) for X in (frame, frame * [unit, 1]))
    assert other.model.logged == ["spend"]
    assert other.IDX.tolist() == plain.IDX.tolist()
    np.testing.assert_allclose(other.C, plain.C * [unit, 1])


def test_the_scale_of_a_log_goes_by_weight():
    X, counts = np.array([1e-9, 10, 1000, 1e5, 1e-30]), np.array([1, 5, 2, 3, 0])
    fits = ck.kmeans(X, 2, log="1", weights=counts), ck.kmeans(X.repeat(counts), 2, log="1")
    for fit in fits:  # the logs to base 10 add up to 17, over 11 rows
        assert fit.model.preparation.fields()["log_scale"] == pytest.approx([10 ** (17 / 11 - 2)])


@pytest.mark.filterwarnings("ignore::clusterkit.DataWarning")
@pytest.mark.parametrize("missing", ["partial", "skip"])
@pytest.mark.parametrize("columns", ["plan,spend", "plan,zone"])
def test_a_row_with_no_value_has_no_cluster(missing, columns):
    frame = customers().astype({"zone": str}).replace({"plan": {"": "basic"}})
    whole = ck.kmeans(
        frame, 2, columns=columns, categorical=columns.removesuffix(",spend"), missing=missing
    ).model
    frame.loc[7, ["plan", "spend", "zone"]] = "", np.nan, "NA"
    frame.loc[8, "plan"] = ""
    result = ck.kmeans(
        frame, 2, columns=columns, categorical=list(whole.schema.levels), missing=missing
    )
    for IDX in result.IDX, result.predict(frame), whole.predict(frame):
        assert np.flatnonzero(IDX == 0).tolist() == [7]


def test_unicode_forms_are_one_level_and_case_is_pointed_out():
    frame = pd.DataFrame({"city": ["Malm\xf6", "Malmo\u0308", "Oslo", "oslo"] * 5})
    with pytest.warns(ck.DataWarning, match='only in case.*"Oslo" and "oslo"'):
        result = ck.kmeans(frame, 3, categorical="auto")
    assert result.columns == ["city=Malm\xf6", "city=Oslo", "city=oslo"]
    assert result.predict(frame).tolist() == result.IDX.tolist()


def test_compare_logs_a_list():
    frame = pd.DataFrame({"v": list(np.random.default_rng(0).lognormal(size=(40, 3)))})
    assert ck.compare(frame, 2, log="v")[0].fcm.model.logged == ["v[1]", "v[2]", "v[3]"]
