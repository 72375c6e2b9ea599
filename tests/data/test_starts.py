"""The ways to give starting centres."""

import pandas as pd
import pyarrow as pa
import pytest

from clusterkit.io.intake import parse_start


def test_the_quotes_that_cmd_exe_passes_on_are_dropped():
    assert parse_start("'2,1;2,3'", ("plus",), None).tolist() == [[[2, 1], [2, 3]]]
    assert parse_start("'plus'", ("plus",), None) == "plus"


def polars_frame(columns):
    return pytest.importorskip("polars").DataFrame(columns)


@pytest.mark.parametrize("frame", [pd.DataFrame, pa.table, polars_frame])
def test_a_tables_centres_are_matched_by_name(frame):
    centres = frame({"name": ["a", "b"], "y": [1.0, 3.0], "x": [2, 4]})
    assert parse_start(centres, (), ["x", "y"]).tolist() == [[[2, 1], [4, 3]]]
