"""`hard/moves.py`, compiled."""

from clusterkit.compiled.jit import callee, helper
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
for _large in (moves.exact_cost, moves._note_gaps, moves._shift, moves.move, moves.mark_medians):
    callee(_large)

KERNELS = moves.mark_medians, moves.sweep
