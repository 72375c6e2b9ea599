"""Each kernel that stands in for a library, against that library or plain Python."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import oracle
import pytest
from conftest import DATA
from hypothesis import given, settings
from hypothesis import strategies as st

import clusterkit as ck
from clusterkit import native
from clusterkit.io import arrow
from clusterkit.io.numerals import NumberReader
from clusterkit.methods.fcm import passes
from clusterkit.methods.kmeans.assignment import Assignment
from clusterkit.methods.kmeans.fast import screens
from clusterkit.native import signatures

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.ClusterkitWarning")


def read_cells(cells, point="."):
    ends = np.cumsum([len(cell) + 1 for cell in cells], dtype=np.int32) - 1
    starts = ends - np.array([len(cell) for cell in cells], np.int32)
    text, values = np.frombuffer(";".join([*cells, ""]).encode(), np.uint8), np.empty(len(cells))
    unread = native.load("clusterkit.io.formats.scanner").read_cells(
        text, starts, ends, ord(point), values
    )
    assert unread == np.isnan(values).sum()
    return values


@pytest.mark.parametrize("form", ["{!r}", "{:.6f}", "{:15.7e}", "{:.18e}", "{:+.0f}", '"{:.3E}"'])
def test_numerals_read_as_the_nearest_double(form):
    random = np.random.default_rng(0)
    numbers = random.uniform(1, 10, 20_000) * 10.0 ** random.integers(-2, 12, 20_000)
    cells = [form.format(x) for x in (numbers * random.choice([-1, 1], 20_000)).tolist()]
    values, expected = read_cells(cells), np.array([float(cell.strip('"')) for cell in cells])
    is_read = ~np.isnan(values)
    assert is_read.mean() > 0.95
    assert values[is_read].tobytes() == expected[is_read].tobytes()


def test_a_numeral_half_way_between_two_doubles_is_not_guessed_at():
    ties = [f"{2**53 + 1}", f"{2**52}.5", f"{2**51}.25"]
    assert all(
        abs(Fraction(tie) - Fraction(float(tie))) * 2 == math.ulp(float(tie)) for tie in ties
    )
    assert np.isnan(read_cells(ties)).all()
    assert read_cells([f"{2**52}.501", f"{2**52}.499"]).tolist() == [2**52 + 1, 2**52]


@settings(max_examples=400)
@given(st.text("0123456789" * 3 + ".,+-eE x", max_size=8), st.sampled_from(".,"))
def test_the_kernel_reads_no_cell_that_arrow_reads_otherwise(cell, point):
    value = read_cells([cell], point)
    expected = NumberReader(point).plain(arrow.from_strings([cell]))
    assert np.isnan(value[0]) or value.tobytes() == expected.tobytes()


@pytest.mark.parametrize("exponent", [1.001, 1.05, 1.5, 1.7, 2, 3, 7.3, 60])
def test_fcm_in_the_kernel_agrees_with_numpy_at_any_exponent(exponent, monkeypatch):
    X = oracle.blobs(0, 1001, 3, 5)
    X[:5] *= 1e6  # ratios of all sizes

    def fit(compiled_from):
        monkeypatch.setattr(passes, "COMPILED_FROM", compiled_from)
        return ck.fcm(X, 5, exponent=exponent, start="random", max_iter=3, min_improvement=0)

    np.testing.assert_allclose(fit(0).obj_fcn, fit(np.inf).obj_fcn, rtol=1e-8)


@pytest.mark.parametrize(
    "packed",
    [
        np.zeros(8),
        np.zeros(8, np.int8),
        np.zeros(8, bool),
        np.zeros((2, 4), np.uint8),
        np.zeros(8, np.uint8)[::2],
        None,
    ],
)
def test_a_kernel_refuses_an_array_of_another_kind(packed):
    with pytest.raises((TypeError, ValueError)):
        native.load("clusterkit.io.formats.scanner").list_ends(packed, np.empty(72, np.int64))


def test_a_kernel_writes_to_no_array_that_is_read_only_or_of_another_type():
    widen = native.load("sample_kernel").widen
    fixed, low = np.frombuffer(np.array([-1.0]).tobytes()), np.zeros(1)
    for wrong in (fixed, np.zeros(1, np.int64), np.zeros(1, low.dtype.newbyteorder())):
        with pytest.raises((TypeError, ValueError)):
            widen(np.array([-5.0]), wrong, np.zeros(1))
    # SciPy's readers spell out the native byte order.
    widen(fixed.view(fixed.dtype.newbyteorder().newbyteorder()), low, np.zeros(1))
    assert low == fixed == -1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("distance", ["sqeuclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("weights", [None, np.arange(900) % 4 / 2])
def test_short_calls_or_none_change_no_byte(distance, weights, monkeypatch):
    X = np.random.default_rng(0).normal(size=(900, 3))

    def fits(use_kernels):
        monkeypatch.setattr(native, "pays", lambda *_: use_kernels)
        hard = ck.kmeans(X, 9, distance=distance, weights=weights, online_phase=True, max_iter=99)
        soft = ck.fcm(X, 9, weights=weights, start="plus", max_iter=3)
        return hard.iterations, [output.tobytes() for output in (*hard, *soft)]

    monkeypatch.setattr(passes, "COMPILED_FROM", 0)
    expected = fits(True)
    assert fits(False) == expected
    monkeypatch.setattr(signatures, "_CELLS_A_CALL", 3000)
    assert fits(True) == expected


def test_rows_of_weight_0_do_not_sway_fcms_plus_start(path):
    X, weights = oracle.blobs(2, 501, 3, 6), (np.arange(501) % 7 > 0) * 1.0
    weighted = ck.fcm(X, 6, start="plus", weights=weights, max_iter=1)
    without = ck.fcm(X[weights > 0], 6, start="plus", max_iter=1)
    np.testing.assert_allclose(weighted.center, without.center, atol=1e-9)


@pytest.mark.parametrize(
    "module",
    [
        ".".join(file.relative_to(DATA.parent).with_suffix("").parts)
        for file in sorted((DATA.parent / "clusterkit").rglob("*.py"))
        if "\nKERNELS = " in file.read_text()
    ],
)
def test_every_module_of_kernels_compiles(module):
    """Other tests would fall back to NumPy, and pass."""
    assert native.load(module)


@pytest.mark.parametrize("stride", [1, 16, 32])
def test_the_largest_sums_of_bytes_do_not_overflow(stride, monkeypatch):
    """Rows that agree or oppose in all the columns that meet in one lane."""
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 1100)) * 0.02
    X[:, np.arange(1100) % stride < 2] += random.choice([-1, 1], (300, 1))

    def labels(screen):
        monkeypatch.setattr(screens, "choose_screen", lambda *_: screen)
        return ck.kmeans(X, start=X[:45]).labels.tolist()

    assert labels(partial(screens.compiled, screens.ElkanScreen)) == labels(Assignment)
