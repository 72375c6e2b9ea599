"""`hard/swaps.py`, compiled."""

import clusterkit.compiled.moves  # noqa: F401 - lets kernels call the loops in hard/moves.py
from clusterkit.compiled.jit import callee
from clusterkit.hard import moves, swaps

for _function in (moves.sweep, swaps._relocate, swaps._copy, swaps._copy_clusters):
    callee(_function)

KERNELS = (swaps.anneal,)
