"""`hard/swaps.py`, compiled."""

from numba.types import float64

from clusterkit.compiled.jit import array, callee, kernel, record
from clusterkit.compiled.moves import ACTIVITY, CLUSTERS, POINTS
from clusterkit.hard import moves, swaps

for _function in (moves.sweep, swaps._relocate, swaps._copy, swaps._copy_clusters):
    callee(_function)

_PLAN = record(swaps.Plan, array("int64", 2), array("float64"), float64, CLUSTERS, array("int32"))
anneal = kernel(POINTS, CLUSTERS, ACTIVITY, _PLAN)(swaps.anneal)
