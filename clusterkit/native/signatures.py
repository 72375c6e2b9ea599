"""What Python hands to kernels. An array's annotation gives its type and number of axes."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clusterkit.support.arrays import Floats, Floats32, Ints

Vector = Annotated[Floats, "float64", 1]
Matrix = Annotated[Floats, "float64", 2]
Cube = Annotated[Floats, "float64", 3]
Vector32 = Annotated[Floats32, "float32", 1]
Matrix32 = Annotated[Floats32, "float32", 2]
Longs = Annotated[Ints, "int64", 1]
LongMatrix = Annotated[Ints, "int64", 2]
LongCube = Annotated[Ints, "int64", 3]
Labels = Annotated[Ints, "int32", 1]
LabelMatrix = Annotated[Ints, "int32", 2]
Bytes = Annotated[NDArray[np.uint8], "uint8", 1]
ByteMatrix = Annotated[NDArray[np.uint8], "uint8", 2]
Shorts = Annotated[Ints, "uint16", 1]
ShortMatrix = Annotated[Ints, "uint16", 2]
# One that a kernel writes to. The compiler refuses a write to any other.
type Out[Array] = Array

ABREAST = 4  # centres measured at once
BATCH = 8192  # rows whose bounds are checked at once
_CELLS_A_CALL = 1 << 30


class Stored(NamedTuple):
    """Rows as they are held, for `tiles.py` to read. One of the two matrices has no rows."""

    doubles: Matrix
    singles: Matrix32
    lengths: Vector  # what each row is to be divided by; or empty


def stored(cells: NDArray[Any], lengths: Floats | None = None) -> Stored:
    doubles, singles = (
        cells if cells.dtype == kind else np.empty((0, cells.shape[1]), kind)
        for kind in (np.float64, np.float32)
    )
    return Stored(doubles, singles, np.empty(0) if lengths is None else lengths)


def steps_a_call(differences: int) -> int:
    """How many steps of this size take a kernel about a tenth of a second. Ctrl-C has to wait."""
    return max(1, _CELLS_A_CALL // differences)
