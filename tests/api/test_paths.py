import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clusterkit as ck

SHOP = (
    "Sales\nname;spend;visits;vip\nAnn;1,5;1;yes\nBo;2,5;?;no\nCy;1;2;yes\nDi;10;9;no\nEd;12;8;no\n"
)


def test_every_call_takes_a_path(iris_csv, meas):
    result, fuzzy = ck.kmeans(Path(iris_csv), 3), ck.fcm(iris_csv, 3)
    assert np.array_equal(result.D, ck.kmeans(meas, 3).D)
    assert np.array_equal(fuzzy.U, ck.fcm(meas, 3).U)
    assert np.array_equal(result.predict(iris_csv, header=True), result.IDX)
    assert np.array_equal(fuzzy.predict(iris_csv, header=True), fuzzy.U)
    assert np.array_equal(ck.silhouette(iris_csv, result.IDX), ck.silhouette(meas, result.IDX))
    assert np.array_equal(
        ck.evalclusters(iris_csv, "2:4").values, ck.evalclusters(meas, "2:4").values
    )
    by_name = ck.compare(iris_csv, 3, truth="species", delimiter=",")[0]
    by_value = ck.compare(iris_csv, 3, truth=np.arange(150) // 50)[0]
    assert by_name.truth[0].accuracy == by_value.truth[0].accuracy == 134 / 150
    weights = np.arange(150.0)
    assert (
        ck.kmeans(iris_csv, 3, weights=weights).total == ck.kmeans(meas, 3, weights=weights).total
    )


@pytest.mark.filterwarnings("ignore::clusterkit.DataWarning")
@pytest.mark.parametrize("ending", ["", "Total;27;20;\n"])
def test_the_profile_is_the_commands(cli, monkeypatch, ending):
    Path("shop.csv").write_text(SHOP.replace("?", "none") + ending)
    done = cli(
        "kmeans",
        "shop.csv",
        "-k2",
        "--na",
        "none",
        "--skip-rows",
        1,
        "--emit",
        "profile",
        "--show",
        "vip",
    )
    result = ck.kmeans("shop.csv", 2, na="none", skip_rows=1)
    monkeypatch.chdir("..")
    profile = pickle.loads(pickle.dumps(result)).profile(show="vip")
    assert "vip=yes" in profile["column"].tolist()
    written = pd.read_csv(io.StringIO(done.stdout), dtype={"used": "boolean"})
    pd.testing.assert_frame_equal(profile, written, check_dtype=False)


def test_a_changed_file_is_not_profiled(tmp_path):
    (path := tmp_path / "x.csv").write_text("x,g\n1,a\n2,a\n9,b\n")
    result = ck.kmeans(path, 2)
    path.write_text("x,g\n1,b\n2,b\n90,a\n")
    assert result.D.shape == (3, 2)
    with pytest.raises(ck.DataError, match="has changed"):
        result.profile()


def test_errors_name_the_line(tmp_path):
    (path := tmp_path / "x.csv").write_text("a,b\n\n1,2\n3,inf\n5,7\n")
    model = ck.kmeans([[1, 2], [3, 4]], 1).model
    for call in (
        lambda: ck.kmeans(path, 2),
        lambda: ck.fcm(path, 2),
        lambda: ck.evalclusters(path, 2),
        lambda: ck.compare(path, 2),
        lambda: ck.silhouette(path, [1, 1, 2]),
        lambda: ck.kmeans(path, start=model),
        lambda: model.predict(path),
    ):
        with pytest.raises(ck.DataError, match=r'x\.csv, line 4, column "(b|x2)"'):
            call()


def test_reading_keywords_need_a_path(meas):
    with pytest.raises(ck.OptionError, match="not a path"):
        ck.kmeans(meas, 2, delimiter=";")
    with pytest.raises(TypeError, match="sep"):
        ck.kmeans(meas, 2).predict(meas, sep=";")
