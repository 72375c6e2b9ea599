"""A name alone never removes a measurement."""

import io
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clusterkit as ck
from clusterkit.errors import DataError
from clusterkit.io.opening import open_table
from clusterkit.options import ColumnRequest


@pytest.fixture
def load(tmp_path):
    def load(text, **asked):
        path = tmp_path / "t.csv"
        path.write_text(text)
        with open_table(str(path)) as table:
            return table.load(ColumnRequest(**asked))

    return load


def beside_y(name, values):
    return f"{name},y\n" + "".join(f"{value},{row}.5\n" for row, value in enumerate(values))


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("heat_index", [88, 105, 92, 110], None),
        ("no", [41, 7, 19], None),
        ("no", [1, 2, 5], "identifier"),
        ("Reynolds number", [2300, 41250, 185], None),
        ("Reynolds number", [1000, 2000, 5000], None),
        ("lines of code", [120, 35, 4001], None),
        ("invoice number", [5821, 1377, 9004], "identifier"),
        ("order no", [7, 120, 3], "identifier"),
        ("id", [7, 120, 3], "identifier"),
        ("", [7, 120, 3], "identifier"),
        ("Id", [1001, 1001, 1101], "identifier"),
        ("Customer Key", [68959, 16707, 16707], "identifier"),
        ("ZIP Code", [94105, 60601, 60601], "identifier"),
        ("postcode", [10001, "SW1A 1AA", 10001], "identifier"),
        ("CLIENTNUM", [783697761, 769958627, 742865121], "identifier"),
        ("STATE_FIPS", [17, 17, 29], "identifier"),
        ("FIPSNO", [17107, 17001, 29510], "identifier"),
        ("Geneid", [61298, 8289, 105184], "identifier"),
        ("Sample code number", [1000025, 1002945, 1002945], "identifier"),
        *((name, [4867, 2475, 8411], None) for name in ("paid", "lipid", "covid", "monkey")),
        ("price index", [1012, 1043, 1101], None),
        ("Count of order id", [12, 3, 12], None),
        ("valid id", [1, 0, 1], None),
        ("order_num", [2, 5, 2], None),
        ("key", [4, 10, 4], None),
        ("age", ["18-29", "30-44", "5-9"], "text"),
        ("season", ["2019-20", "2020-21", "2021-22"], "text"),
        ("month", ["2019-03", "2019-04", "2019-05"], "dates"),
        ("day", ["18-03-29", "18-03-30", "18-03-31"], "dates"),
        ("amount_owed_on_mortgage", [40001, 45002, 50003], None),
        ("owed_on", [40000.5, 45000.25, 50000.75], None),
        ("valued_at", [40000, 45000, 52500], None),
        ("created_on", [45123, 45001, 45123], "dates"),
        ("created_at", [45123.52083, 45001.1, 45124], "dates"),
        ("created_at", [1700000000.25, 1700000100.5, 1600000000], "dates"),
        ("timestamp", [1700000000000, 1700000100000, 1600000000000], "dates"),
        ("date", [738000, 738001.5, 738002], "dates"),
        ("date", [930101, 951231, 930101], "dates"),
        ("date", [202401, 202402, 202412], "dates"),
        ("date", [31012024, 1022024, 12312024], "dates"),
        ("date", [20240131235959, 20240201000000, 20240201000001], "dates"),
        ("end_date", [20240131] * 9 + [99991231], "dates"),
        ("value at date", [120000.5, 95000.25, 310000.75], None),
        ("period", ["2019 Jan", "2019 Feb", "2019 Mar"], "dates"),
        ("period", ["2019 Okt", "2019 Dez", "2020 Mai"], "dates"),
        ("day", ["1 May", "2 May", "3 May"], "dates"),
        ("mass", ["2019 kg", "1950 kg", "2001 kg"], None),
    ],
)
def test_the_values_decide(load, name, values, reason):
    features = load(beside_y(name, values))
    assert [why for _, why in features.left_out] == ([reason] if reason else [])
    assert features.values.shape == (len(values), 1 if reason else 2)


def test_mixed_units_are_no_periods(load):
    with pytest.raises(DataError, match="convert it"):
        load(beside_y("mass", ["2019 kg", "1950 kg", "2001 lb"]))


CODES = np.random.default_rng(0).permutation(90_000)[:30] + 500


@pytest.mark.parametrize(
    ("name", "values", "is_doubted"),
    [
        ("Entrez", CODES, True),
        ("lot", [*CODES[:-1], CODES[0]], True),
        ("ID", [1.1, 1.2, 2.1], True),
        ("order_num", [2, 5, 2], True),
        ("population", CODES, False),
        ("Number of employees", CODES, False),
        ("polity", np.repeat(CODES % 997, 1 + CODES % 4), True),
        ("individual", np.repeat(range(5, 35), 3), True),
        ("zper", np.repeat(np.sort(CODES), 1 + CODES % 4), True),
        ("score", np.repeat(range(5, 35), 1 + CODES % 4), False),
        ("score", np.repeat(CODES % 12, 3), False),
        ("year", np.repeat(range(1990, 2020), 3), False),
        ("Entrez", CODES + 0.5, False),
        ("Entrez", CODES[:19], False),
        ("proline", [*CODES[:15]] * 2, False),
        ("steps", np.random.default_rng(0).normal(7000, 1500, 99).round(), False),
        ("assault", CODES % 300, False),
        ("heat_index", [88, 105, 92], False),
    ],
)
def test_what_the_values_cannot_settle_gets_a_warning(load, name, values, is_doubted):
    features = load(beside_y(name, values))
    assert features.names == [name, "y"]
    assert [w.endswith(f"--exclude {name}") for w in features.warnings] == [True] * is_doubted
    assert not load(beside_y(name, values), columns="1-2").warnings


@pytest.mark.parametrize(
    ("name", "is_doubted"),
    [("PID", True), ("distcod", True), ("cowcode2", True), ("lipid", False), ("bid", False)],
)
def test_a_glued_name_is_doubted_beside_larger_numbers(load, name, is_doubted):
    features = load(f"{name},y\n" + "".join(f"{code},{9 * code}.5\n" for code in CODES))
    assert features.names == [name, "y"]
    assert [w.endswith(f"--exclude {name}") for w in features.warnings] == [True] * is_doubted


COUNT = list(range(1, 31))


@pytest.mark.parametrize(
    ("name", "values", "is_kept"),
    [
        ("sno", COUNT, False),
        ("label", [0, *COUNT], False),
        ("Rk", sorted([*COUNT, 5, 5, 17]), False),
        ("Rk", COUNT[:25] + COUNT[:5], False),
        ("Sample Number", COUNT[:18] + COUNT[:12], False),
        ("visits", sorted(COUNT[:10] * 3), True),
        ("mode", COUNT[:4] * 8, True),
        ("Rk", COUNT[:19], True),
        ("Rk", COUNT[1:], True),
        *((name, COUNT, True) for name in ("age", "Dose (mg)", "time_s", "x", "Day", "week no")),
    ],
)
def test_a_first_column_that_counts(load, name, values, is_kept):
    features = load(beside_y(name, values))
    assert (features.names, features.warnings) == ([name] * is_kept + ["y"], [])


def test_further_in_only_a_name_makes_a_count_row_numbers(load):
    def names(header, **asked):
        rows = "".join(f"w,{n},{n % 7}.5,{n}\n" for n in COUNT)
        return load(f"{header}\n{rows}", **asked).names

    assert names("word,Rk,a,cuts") == names("word,Rk,a,cuts", exclude="word") == ["a", "cuts"]
    assert names("word,Rk,a,obs") == ["a"]


def test_a_guess_gives_way_to_a_model_with_no_names(load):
    text = "id,Rk,store_id,a\n" + "".join(f"{7 * n},{n},{n % 3 + 5},0.{n}\n" for n in COUNT)
    assert load(text, exact=("x1",)).names == ["a"]
    assert load(text, exact=("x1", "x2", "x3")).names == ["Rk", "store_id", "a"]
    with pytest.raises(DataError, match="but the model has 4"):
        load(text, exact=("x1", "x2", "x3", "x4"))


def test_the_parts_of_a_dask_frame_agree_with_the_whole():
    frame = pd.DataFrame({"sno": range(1, 91), "store_id": [1] * 30 + [2] * 60, "a": 0.5})
    frame["lot"] = np.random.default_rng(0).permutation(90_000)[:90]
    for rows in (frame, dd.from_pandas(frame, 3)):
        with pytest.warns(ck.DataWarning) as caught:
            assert ck.kmeans(rows, 2).columns == ["a", "lot"]
        assert sum('"lot"' in str(warning.message) for warning in caught) == 1


WORDS = ["id", "no", "index", "number", "date", "owed", "on", "at", "code", "row", "when", "heat"]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3), st.integers(0, 99))
def test_measurements_stay_under_any_name(tmp_path_factory, words, seed):
    values = np.random.default_rng(seed).lognormal(3, 1, 12).round(3)
    path = tmp_path_factory.mktemp("names") / "t.csv"
    path.write_text(beside_y("_".join(words), values))
    with open_table(str(path)) as table:
        assert table.load().values[:, 0].tolist() == values.tolist()


def counted(rows, first=1):
    return "".join(f"{first + row},0.{row + 1},1.5\n" for row in range(rows))


def test_row_numbers(load):
    assert load(counted(20)).left_out == [("x1", "row numbers")]
    assert load(counted(20, 0)).names == ["x2", "x3"]
    only_a_count = "".join(f"{row},a\n" for row in range(1, 30))
    for text in (counted(19), counted(20, 7), "t,a,b\n" + counted(20), only_a_count):
        assert "row numbers" not in dict(load(text).left_out).values()


def test_row_numbers_and_a_model(load):
    assert load(counted(20), exact=("a", "b")).names == ["x2", "x3"]
    assert load(counted(20), exact=("a", "b", "c")).names == ["x1", "x2", "x3"]


def test_a_matrix_is_used_whole(tmp_path):
    np.save(tmp_path / "m.npy", np.loadtxt(io.StringIO(counted(30)), delimiter=","))
    with open_table(str(tmp_path / "m.npy")) as table:
        assert table.load().values.shape == (30, 3)


def test_asking_for_a_column_of_text(load):
    with pytest.raises(DataError, match=r'"sex" is text.*columns=, or name it in categorical=$'):
        load("sex,a\nMale,1\nFemale,2\n", columns="sex,a")
    with pytest.raises(DataError, match='na="gone"'):
        load("b,a\n3,1\ngone,2\ngone,4\n", columns="b,a")


def test_arrows_public_module_serves_alone():
    program = """
import sys, pyarrow.compute
sys.modules["pyarrow._compute"] = None
from clusterkit.io.opening import read_matrix
print(read_matrix("-")[0].tolist())
"""
    done = subprocess.run(
        [sys.executable, "-c", program],
        input=b"t,a\nx,1 kg\ny,2 kg\n",
        capture_output=True,
        check=True,
    )
    assert done.stdout.strip() == b"[[1.0], [2.0]]"


def test_phone_numbers_are_no_measurements(load):
    rows = (f"{i % 7},+1415555{i % 9:04},44770090{i % 9:02},{i * 37 % 500}\n" for i in range(40))
    assert load("x,reach,mobile,mobile_minutes\n" + "".join(rows)).names == ["x", "mobile_minutes"]


@pytest.mark.parametrize(("name", "is_doubted"), [("census", True), ("income", False)])
def test_codes_by_which_the_rows_are_sorted_are_doubted(load, name, is_doubted):
    rows = (f"{i * 7919 % 30_000 / 2},{1100 + i * i * 5}\n" for i in range(40))
    assert bool(load(f"pay,{name}\n" + "".join(rows)).warnings) == is_doubted
