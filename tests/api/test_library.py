import multiprocessing
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import clusterkit as ck


def test_results_unpack_and_index(meas, capsys):
    hard, soft = ck.kmeans(meas, 3), ck.fcm(meas, 3)
    assert [output.shape for output in hard] == [(150,), (3, 4), (3,), (150, 3)]
    assert [output.shape for output in soft] == [(3, 4), (3, 150), (soft.iterations,)]
    assert hard.labels.tolist() == (hard.IDX - 1).tolist()
    assert capsys.readouterr() == ("", "")


def test_two_outputs_never_compute_the_distance_table(meas):
    result = ck.kmeans(meas, 3)
    assert len(result[:2]) == 2
    assert "D" not in vars(result)


def test_display_prints_matlabs_lines(meas, capsys):
    ck.kmeans(meas, 3, display="final")
    assert capsys.readouterr().out.endswith("Best total sum of distances = 78.8514\n")


def test_any_array_gives_the_same_answer_and_stays_as_it_was(meas, tmp_path):
    tenths = (meas * 10).round()
    np.save(tmp_path / "x.npy", tenths)
    expected = ck.kmeans(tenths, 3, standardize=True).C.tolist()
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    forms = [tenths.tolist(), np.asfortranarray(tenths), tenths.astype("f4"), tenths.astype("u1")]
    for X in [*forms, mapped, pd.DataFrame(tenths)]:
        assert ck.kmeans(X, 3, standardize=True).C.tolist() == expected
        assert np.array_equal(X, tenths)


def test_masked_values_are_missing():
    with pytest.warns(ck.DataWarning):
        assert ck.kmeans(np.ma.masked_equal([0, 1, -99, 10, 11], -99), 2).total == 1


def test_a_changed_array_never_gives_a_wrong_table(meas):
    small, large = meas.copy(), np.tile(meas, (1000, 1))
    first, second = ck.kmeans(small, 3), ck.kmeans(large, 3)
    small *= 2
    large[777, 2] = 99
    assert first.D.min(axis=1).sum() == pytest.approx(first.total)
    with pytest.raises(ck.DataError, match="changed after the fit"):
        _ = second.D


def test_frames_follow_the_column_rules(iris_csv, meas):
    frame = pd.read_csv(iris_csv).assign(id=range(150), count=1)
    with pytest.warns(ck.DataWarning, match='left out "id"'):
        result = ck.kmeans(frame, 3, weights="count")
    assert result.columns == list(frame.columns[:4])
    assert result.C.tolist() == ck.kmeans(meas, 3).C.tolist()
    assert result.predict(frame.iloc[:, ::-1]).tolist() == result.IDX.tolist()
    assert ck.fcm(frame, 2, columns="3-4").columns == ["petal_length", "petal_width"]


def test_standardizing_uses_n_minus_1_and_reports_centres_in_own_units(meas):
    mean, deviation = meas.mean(axis=0), meas.std(axis=0, ddof=1)
    ours, plain = (
        ck.kmeans(meas, 3, standardize=True, start="plus"),
        ck.kmeans((meas - mean) / deviation, 3),
    )
    np.testing.assert_allclose(ours.C, plain.C * deviation + mean)
    np.testing.assert_allclose(ours.D, plain.D)
    rows = (meas - meas.mean(axis=1)[:, None]) / meas.std(axis=1, ddof=1)[:, None]
    np.testing.assert_allclose(
        ck.kmeans(meas, 3, standardize_rows=True, start="plus").D, ck.kmeans(rows, 3).D
    )


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([], "no data"),
        ([[1, 2], [3]], "same length"),
        (["a", "b"], "real numbers"),
        (np.ones((2, 2, 2)), "dimensions"),
        ([1j, 2], "real numbers"),
        ("absent.csv", "cannot read absent.csv"),
        ([[1, np.nan], [np.nan, 2]], "every row"),
    ],
)
def test_bad_data_raises_a_typed_error(X, cause):
    with pytest.raises(ck.DataError, match=cause):
        ck.kmeans(X, 1)


def test_a_frames_own_column_serves_as_weights_or_truth_and_not_as_a_feature(iris_csv):
    frame = pd.read_csv(iris_csv).assign(w=np.arange(150) % 3 + 0.5)
    assert "w" not in ck.kmeans(frame, 3, weights=frame.w).columns
    contest = ck.compare(frame, 3, truth="species", exclude="w")[0]
    assert contest.truth[0].accuracy == 134 / 150


def test_numbered_columns_are_not_guessed_at(meas):
    with pytest.raises(ck.OptionError, match="a label or a position"):
        ck.kmeans(pd.DataFrame(meas), 3, exclude=[3])


def test_a_model_without_names_takes_columns_in_order(iris_csv, meas):
    result = ck.kmeans(meas, 3)
    assert result.predict(pd.read_csv(iris_csv)).tolist() == result.IDX.tolist()


def test_matlabs_off_is_off():
    assert ck.kmeans([0, 4, 7], start=[2, 7], online_phase="off").total == 8
    with pytest.raises(ck.OptionError, match="True or False"):
        ck.kmeans([0, 4, 7], 2, standardize="no")


def total_membership(X):
    return ck.fcm(X, start=[0, 1], max_iter=1, threads=2).U[0].sum()


@pytest.mark.filterwarnings("ignore")
def test_a_forked_child_starts_its_own_threads():
    X = np.linspace(0, 1, 300_000)
    expected = total_membership(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(total_membership, [X]).get(timeout=60) == expected


@pytest.mark.parametrize("typed", [["$1.50", "$1,600.50"], ["1,50 €", "1.600,50 €"]])
def test_numbers_typed_as_text_in_a_dataframe_read_as_in_a_file(typed):
    frame = pd.DataFrame({"spend": typed, "exact": [Decimal("1.500"), Decimal("2.500")]})
    assert ck.kmeans(frame, 1).C.tolist() == [[801, 2]]


def test_filling_gaps_in_rows_that_are_then_standardized_is_warned_of():
    X = [[1, 2, 4], [0, np.nan, 0], [20, 40, 80], [5, 3, 1]]
    with pytest.warns(ck.DataWarning, match="1 of 4 rows were filled from their columns"):
        ck.kmeans(X, 2, standardize_rows=True, missing="mean")


def test_the_default_seed_has_its_matlab_name():
    assert ck.rng("default").rand(1)[0] == pytest.approx(0.8147, abs=5e-5)
