"""`hard/moves.py`, compiled."""

from numba.types import float64, int64

from clusterkit.compiled.jit import array, callee, helper, kernel, record
from clusterkit.hard import moves

for _small in (
    moves._squared,
    moves._discount,
    moves._cost,
    moves._can_leave,
    moves._cheapest,
    moves._begin_sweep,
):
    helper(_small)
for _large in (moves._exact_cost, moves._note_gaps, moves._shift, moves._move, moves._relocate):
    callee(_large)
callee(moves.mark_medians)
callee(moves.sweep)
callee(moves._copy)
callee(moves._copy_clusters)

_F64, _I64, _RANKS = array("float64"), array("int64"), array("int32", 2)
_POINTS = record(
    moves.Points,
    array("float64", 2, readonly=True),
    array("float64", readonly=True),
    _RANKS,
    _RANKS,
    float64,
    int64,
)
_CUBE = array("float64", 3)
_CLUSTERS = record(
    moves.Clusters, array("int32"), _F64, _I64, _CUBE, _F64, array("int64", 3), _CUBE
)
_ACTIVITY = record(moves.Activity, _I64, _I64, _F64, _I64)

mark_medians = kernel(_POINTS, _CLUSTERS, int64)(moves.mark_medians)
sweep = kernel(_POINTS, _CLUSTERS, _ACTIVITY)(moves.sweep)
_PLAN = record(moves.Plan, array("int64", 2), _F64, float64, _CLUSTERS, array("int32"))
anneal = kernel(_POINTS, _CLUSTERS, _ACTIVITY, _PLAN)(moves.anneal)
