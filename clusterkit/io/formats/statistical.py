"""Files of statistics packages: Stata's .dta through pandas, and Weka's ARFF through SciPy."""

import io
import re
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.byte_source import ByteSource, as_utf8
from clusterkit.io.formats.frames import frame_table
from clusterkit.io.formats.typed import damaged
from clusterkit.io.guess.file_kind import find_encoding
from clusterkit.io.table import Table
from clusterkit.options import ReadOptions
from clusterkit.support.memory import Workspace

# Before Stata 13, a file opens with the number of its format, its byte order and a 1.
is_stata = re.compile(rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01\0").match

_ARFF_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+(@relation\s)?", re.IGNORECASE)
_MOST_COMMENT_BYTES = 1 << 17
_UNREAD_ARFF = {
    r"^\s*@attribute\s.*\s(string|relational)\s*$": "a string or relational attribute",
    r"^\s*@data\s+(%.*\s+)*\{": "sparse rows",
}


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


def is_arff(source: ByteSource) -> bool:
    """Whether @relation follows the opening comments."""
    found = _ARFF_OPENING.match(source.head(_MOST_COMMENT_BYTES))
    return bool(found and found[1])


def arff_table(source: ByteSource, options: ReadOptions, workspace: Workspace) -> Table:
    from scipy.io.arff import loadarff

    name = source.name
    content = b"".join(as_utf8(source, *find_encoding(source, options.encoding), False))
    # SciPy holds categories as ASCII, so other characters travel as references.
    text = content.decode(errors="replace").encode("ascii", "xmlcharrefreplace").decode()
    for pattern, what in _UNREAD_ARFF.items():
        if re.search(pattern, text, re.IGNORECASE | re.MULTILINE):
            raise DataError(f"{name} is ARFF with {what}; convert it to CSV first")
    with damaged(name, "ARFF"):
        records, header = loadarff(io.StringIO(text, newline=None))
    names = header.names()
    data = pa.Table.from_arrays([_column(records[n]) for n in names], list(map(_restored, names)))
    table = frame_table(data, None, workspace, name, options)
    table.loses = "its ARFF header"
    return table


def _column(values: NDArray[Any]) -> arrow.Array:
    if values.dtype.kind == "f":
        return arrow.from_numpy(values, np.isnan(values))
    if values.dtype.kind == "M":
        seconds = values.astype("datetime64[s]").view(np.int64)
        return arrow.from_numpy(seconds, np.isnat(values)).view(pa.timestamp("s"))
    categories, codes = np.unique(values, return_inverse=True)
    return pa.DictionaryArray.from_arrays(
        arrow.from_numpy(codes.astype(np.int32), values == b"?"),
        arrow.from_strings([_restored(category.decode()) for category in categories]),
    )


def _restored(text: str) -> str:
    return re.sub(r"&#(\d{3,6});", lambda reference: chr(int(reference[1])), text)
