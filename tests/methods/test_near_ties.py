"""Every screen against the exact step, on rows that lie within rounding of a tie.

`make margins` checks that these tests fail without any one of the screens' margins.
"""

from functools import cache

import numpy as np
import oracle
import pytest
from scipy.sparse import csr_array

from clusterkit import native
from clusterkit.data.distances import DISTANCES, OBSERVED
from clusterkit.data.rows import Span
from clusterkit.data.sparse_distances import CentreTable
from clusterkit.data.sparse_rows import SparseRows
from clusterkit.methods.kmeans import sparse
from clusterkit.methods.kmeans.assignment import Assignment, GapScreen, SumGrid
from clusterkit.methods.kmeans.fast import screens
from clusterkit.support.memory import Workspace
from clusterkit.support.threads import Threads

RANDOM = np.random.default_rng
EUCLIDEAN = ["sqeuclidean", "cosine"]
# Each screen's class, the columns that it is tried on, and a distance of each geometry it serves.
SCREENS = {
    "numpy": (screens.NumpyHamerlyScreen, 40, [*EUCLIDEAN, "cityblock"]),
    "hamerly": (screens.HamerlyScreen, 40, [*EUCLIDEAN, "cityblock"]),
    "sketch": (screens.HamerlyScreen, 40, EUCLIDEAN),
    "elkan": (screens.ElkanScreen, 40, EUCLIDEAN),
    "kanungo": (screens.KanungoScreen, 4, EUCLIDEAN),
}
CASES = [(name, distance) for name, (_, _, served) in SCREENS.items() for distance in served]
K = 12


def step_for(name, span, distance):
    given = span, distance, SumGrid(np.array([1.5 * 2.0**70]), 1.0), np.abs(span.read()).max()
    if name in ("exact", "gaps"):
        return (Assignment if name == "exact" else GapScreen)(*given)
    screen = SCREENS[name][0](*given)
    if name != "numpy":
        screen.kernels = native.load(screen.module)
    return screen


@pytest.fixture(autouse=True)
def sketches_only_on_request(name, monkeypatch):
    monkeypatch.setattr(screens, "_sketch_may_pay", lambda *_: name == "sketch")
    monkeypatch.setattr(screens, "_LEFT_OVER", 1)
    monkeypatch.setattr(screens, "_USELESS_SKETCH", np.inf)


def span_of(X, distance, dtype=np.float64):
    """Held as a fit holds them: under cosine, with their lengths beside them."""
    if distance.name != "cosine":
        return Span(X.astype(dtype), None, 0, len(X), Workspace())
    cells = (X * RANDOM(0).uniform(1, 2, (len(X), 1))).astype(dtype)
    return Span(cells, None, 0, len(X), Workspace(), distance.divisors(cells.astype(float)))


def check_bounds(screen, anchors, table):
    """A bound that fails is a fault, even where no label has yet gone wrong by it."""
    plain = table / screen.distance.factor(screen.span.p)
    plain = np.sqrt(plain) if screen.distance.is_euclidean else plain
    cells = screen.labels, np.arange(screen.span.n)
    own, plain[cells] = plain[cells], np.inf
    if isinstance(screen, screens.HamerlyScreen):
        assert (screen.separations <= (plain.min(axis=0) - own) * screen.centres.scale).all()
    elif isinstance(screen, screens.ElkanScreen):
        bounds, scale = screen.bounds, screen.frame.scale
        lower = bounds.lower[:, screen.slots.places[: len(anchors)] % len(bounds.drifts)].T
        assert (bounds.upper >= own * scale).all()
        assert (lower <= plain * scale * bounds.fixed_scale).all()


def check(name, span, distance, route):
    """Take the screen and the exact step through the same centres, pass by pass."""
    screen, exact = step_for(name, span, distance), step_for("exact", span, distance)
    calls = ["restart", *["reassign"] * (len(route) - 1), "untie"]
    for call, anchors in zip(calls, [*route, route[-1]], strict=True):
        for step in (screen, exact):
            getattr(step, call)(anchors)
        assert np.count_nonzero(screen.labels != exact.labels) == 0
        check_bounds(screen, anchors, distance.between(span.read(), anchors))
    assert bool(getattr(screen, "sketch", None)) == (name == "sketch")


def near_ties(distance, centres, starts, ends):
    """Rows where the label changes on the way from each start to its end, found by bisection, and
    others from a rounding error to a hundredth of the way on either side."""

    def at(shares):
        return distance.prepare(starts + shares[:, None] * (ends - starts))

    def labels(shares):
        return distance.between(at(shares), centres).argmin(axis=0)

    low = np.zeros(len(starts))
    first = labels(low)
    for step in 0.5 ** np.arange(1, 54):
        low += step * (labels(low + step) == first)
    random = RANDOM(1)
    offsets = random.choice([-1, 1], (7, len(low))) * 10 ** random.uniform(-17, -2, (7, len(low)))
    return np.vstack([at(low + offset) for offset in (0, *offsets)])


def beside_ones(points):
    """A first column of ones keeps the largest value, and under cosine the length, at 1."""
    return np.column_stack([np.ones(len(points)), points[:, 1:]])


# Where points of about unit size are put. Each place makes another rounding error the largest.
PLACES = {
    "plain": lambda Z: Z,
    "far groups": lambda Z: Z + 1e3 * (np.arange(len(Z)) % K < 4)[:, None],
    "farther groups": lambda Z: Z + 1e7 * (np.arange(len(Z)) % K < 4)[:, None],
    "far from 0": lambda Z: Z + 4000,
    "in the last digits": lambda Z: Z * 1e-15 + np.sin(np.arange(1, 1 + Z.shape[1])),
    "squares underflow in float32": lambda Z: beside_ones(Z * 3e-38),
    "squares underflow in float64": lambda Z: beside_ones(Z * 1e-161),
}


@cache
def border_scene(place, distance, p, rank):
    random, put = RANDOM(2), PLACES[place]
    axes = random.normal(size=(rank, p)) / np.sqrt(rank)
    Z = random.normal(size=(K, rank)) @ axes
    centres = distance.anchors(put(Z))
    own = np.arange(8 * K) % K
    starts = put(Z[own] + random.normal(size=(len(own), rank)) @ axes * 0.1)
    X = near_ties(distance, centres, starts, np.roll(starts, 1, axis=0))
    route = [centres, centres]
    for size in (1e-15, 1e-7, 1e-2):
        route += [distance.anchors(put(Z + random.normal(size=(K, rank)) @ axes * size)), centres]
    return X, route


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("name", "distance"), CASES)
def test_rows_on_the_borders_between_clusters(name, distance, place):
    distance, p = DISTANCES[distance], SCREENS[name][1]
    X, route = border_scene(place, distance, p, 3 if name == "sketch" else p)
    for dtype in (np.float64, np.float32):
        check(name, span_of(X, distance, dtype), distance, route)


@pytest.mark.parametrize("name", ["gaps"])
def test_rows_with_gaps_on_the_borders(name):
    random = RANDOM(4)
    centres = random.normal(size=(K, 40))
    starts = np.tile(centres, (8, 1))
    gaps = np.where(random.random(starts.shape) < 0.3, np.nan, 0)
    X = near_ties(OBSERVED, centres, starts + gaps, np.roll(starts, 1, axis=0))
    route = [centres, centres + random.normal(size=centres.shape) * 1e-15, centres]
    check(name, span_of(X, OBSERVED), OBSERVED, route)


@pytest.mark.parametrize("place", ["plain", "far groups", "far from 0"])
@pytest.mark.parametrize(("name", "distance"), [("sparse", each) for each in EUCLIDEAN])
def test_sparse_rows_on_the_borders(name, distance, place):
    distance, columns = DISTANCES[distance], np.arange(40, dtype=np.int32)
    X, route = border_scene(place, distance, 40, 40)
    span = SparseRows(csr_array(X), None, Threads(1), Workspace()).whole()
    screen = sparse.SparseAssignment(span, distance, native.load(sparse._KERNELS))
    exact = sparse.SparseAssignment(span, distance, None)
    for anchors in route:
        for step in (screen, exact):
            step.label(CentreTable.of(distance, anchors, columns, columns), False)
        assert np.count_nonzero(screen.labels != exact.labels) == 0


@pytest.mark.parametrize(("name", "distance"), CASES)
def test_rows_about_as_far_from_every_centre(name, distance):
    """The centres hold the same numbers in other orders, so only the order of adding tells them
    apart. The rows lie at the screens' origin, where rounding them costs nothing."""
    distance, p, random = DISTANCES[distance], SCREENS[name][1], RANDOM(3)
    for size in (1e-17, 1e-16, 1e-15, 1e-8, 1e-7, 1e-6):
        values = random.normal(size=p - 1) * (np.arange(p - 1) < 0.8 * p)
        half = random.permuted(np.tile(values, (K // 2, 1)), axis=1)
        centres = distance.anchors(np.column_stack([np.ones(K), np.vstack([half, -half])]))
        X = beside_ones(random.normal(size=(400, p)) * size)
        start = np.vstack([np.tile(np.eye(1, p), (K - 1, 1)), centres[:1]])
        for dtype in (np.float64, np.float32):
            check(name, span_of(X, distance, dtype), distance, [start, centres, centres[::-1] + 0])


@pytest.mark.parametrize(("name", "distance"), CASES)
def test_centres_that_creep_by_less_than_a_bound_can_show(name, distance):
    """Two centres move along the line through the rows, which makes the triangle inequality tight.
    Then one leap puts the border among the rows."""
    distance, p = DISTANCES[distance], SCREENS[name][1]

    def on_line(places):
        return distance.anchors(beside_ones(np.outer(places, np.eye(1, p, 1)) * 2.0**-30))

    centres = np.array([-1.0, 1, *range(9, 7 + K)])
    X = on_line(-0.5 + np.linspace(-1e-5, 1e-5, 64))
    route = [on_line(centres - shift) for shift in (*np.arange(400) * 1.4e-8, 0.5)]
    check(name, span_of(X, distance), distance, route)


@pytest.mark.parametrize(("name", "distance"), CASES)
def test_rows_at_the_origin_among_centres_whose_squares_underflow(name, distance):
    distance, p = DISTANCES[distance], SCREENS[name][1]
    span = span_of(beside_ones(np.zeros((40, p))), distance)
    for size in np.logspace(-38, -36, 9):
        centres = RANDOM(9).normal(size=(K, p)) * (np.arange(K)[:, None] % 3 == np.arange(p) % 3)
        centres *= size / np.linalg.norm(centres[:, 1:], axis=1, keepdims=True)
        check(name, span, distance, [beside_ones(centres)] * 2)


@pytest.mark.parametrize("name", ["numpy", "hamerly", "elkan"])
def test_long_sums_that_lose_their_small_terms(name):
    """In float32 the first centre's small squares vanish beside its large ones, which come first.
    So it seems the nearer, though the second is."""
    distance = DISTANCES["sqeuclidean"]
    first = np.where(np.arange(8192) < 128, 1, 0.9 * 2.0**-12)
    centres = np.array([first, first[::-1] * (1 - 1e-9), -2 * first, -2 * first[::-1]])
    check(name, span_of(np.zeros((40, len(first))), distance, np.float32), distance, [centres])


@pytest.mark.parametrize("name", ["numpy", "hamerly"])
def test_bits_which_tie_exactly(name):
    random, distance = RANDOM(4), DISTANCES["hamming"]
    span = span_of(random.integers(2, size=(500, 13)), distance)
    check(name, span, distance, list(random.integers(3, size=(4, K, 13)) / 2))


@pytest.mark.parametrize("name", ["sketch"])
def test_a_sketch_is_within_its_stated_error(name):
    """Nothing is left of rows that lie along the axes, but the root of a rounding error."""
    axes = np.linalg.qr(RANDOM(5).normal(size=(40, 7)))[0].T
    X = RANDOM(6).normal(size=(500, 7)) @ axes
    sketch = screens.Sketch(span_of(X, DISTANCES["sqeuclidean"]), np.zeros(40), axes)
    assert (sketch.rows[:, -1] <= sketch.error * np.linalg.norm(X, axis=1)).all()


@pytest.mark.parametrize(("name", "distance"), CASES)
def test_a_screen_skips_most_distances(name, distance):
    distance, p, k = DISTANCES[distance], SCREENS[name][1], 30
    X = oracle.blobs(7, 4000, 4, k, 4)
    X = distance.prepare(X if p == 4 else X @ RANDOM(8).normal(size=(4, p)))
    screen = step_for(name, span_of(X, distance), distance)
    anchors, passes = X[:k], 20
    screen.restart(anchors)
    for _ in range(passes - 1):
        anchors = distance.anchors(np.array([X[screen.labels == c].mean(0) for c in range(k)]))
        screen.reassign(anchors)
    share = screen.measured[0] / (passes * len(X) * k)
    assert 0 < share < {"sketch": 0.1, "elkan": 0.1, "kanungo": 0.3}.get(name, 0.5)
