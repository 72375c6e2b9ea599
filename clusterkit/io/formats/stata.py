"""Stata's .dta files, through pandas."""

import io
import re
import warnings

import numpy as np
from numpy.typing import NDArray

from clusterkit.io.formats.frames import frame_table
from clusterkit.io.formats.typed import damaged
from clusterkit.io.table import Table
from clusterkit.options import ReadOptions
from clusterkit.support.memory import Workspace

# Before Stata 13, a file opens with the number of its format, its byte order and a 1.
is_stata = re.compile(rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01\0").match


def stata_table(
    name: str, content: NDArray[np.uint8], options: ReadOptions, workspace: Workspace
) -> Table:
    """A variable with value labels holds those, and so is a category."""
    import pandas as pd

    notes = []
    with damaged(name, "a Stata file"), warnings.catch_warnings(action="ignore"):
        try:
            frame = pd.read_stata(io.BytesIO(content.data))
        except ValueError:  # pandas refuses two values with one label
            frame = pd.read_stata(io.BytesIO(content.data), convert_categoricals=False)
            notes.append("read the codes in place of the value labels, some of which repeat")
    table = frame_table(frame, None, workspace, name, options)
    table.notes += notes
    table.loses = "its Stata labels and formats"
    return table
