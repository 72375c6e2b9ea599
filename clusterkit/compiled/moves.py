"""`hard/moves.py`, compiled."""

from numba.types import float64, int64

from clusterkit.compiled.jit import array, callee, helper, kernel, record
from clusterkit.hard import moves

for _small in (
    moves._squared,
    moves._discount,
    moves._cost,
    moves.can_leave,
    moves.cheapest,
    moves.begin_sweep,
):
    helper(_small)
for _large in (moves.exact_cost, moves._note_gaps, moves._shift, moves.move):
    callee(_large)
callee(moves.mark_medians)

_F64, _I64, _RANKS = array("float64"), array("int64"), array("int32", 2)
POINTS = record(
    moves.Points,
    array("float64", 2, readonly=True),
    array("float64", readonly=True),
    _RANKS,
    _RANKS,
    float64,
    int64,
)
_CUBE = array("float64", 3)
CLUSTERS = record(moves.Clusters, array("int32"), _F64, _I64, _CUBE, _F64, array("int64", 3), _CUBE)
ACTIVITY = record(moves.Activity, _I64, _I64, _F64, _I64)

mark_medians = kernel(POINTS, CLUSTERS, int64)(moves.mark_medians)
sweep = kernel(POINTS, CLUSTERS, ACTIVITY)(moves.sweep)
