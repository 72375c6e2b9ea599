"""A real scheduler and two worker processes, on loopback."""

import os
import signal
import socket
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import oracle
import pandas as pd
import pyarrow.dataset as ds
import pytest

import clusterkit as ck
from clusterkit.data import dask_rows
from clusterkit.events import Iteration

pytestmark = pytest.mark.filterwarnings("ignore::clusterkit.DataWarning")
X = oracle.blobs(1, 3000, 6, 5, spread=2)
X[::400, 2] = X[1000:1100, 0] = np.nan
CHUNKS = ((1000, 100, 0, 1900), (4, 2))


@pytest.fixture(scope="module")
def cluster():
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.mark.parametrize(
    ("distance", "start"),
    [
        ("sqeuclidean", "plus"),
        ("cosine", "sample"),
        ("correlation", "cluster"),
        ("hamming", "plus"),
    ],
)
def test_kmeans_agrees_with_one_machine(client, distance, start):
    rows = np.heaviside(X, 0) if distance == "hamming" else X
    options = {"distance": distance, "start": start, "seed": 3}
    here, there = (
        ck.kmeans(rows, 4, **options),
        ck.kmeans(da.from_array(rows, CHUNKS), 4, **options),
    )
    assert isinstance(there.IDX, da.Array)
    assert there.IDX.compute().tolist() == here.IDX.tolist()
    assert (there.C.tolist(), there.iterations) == (here.C.tolist(), here.iterations)
    np.testing.assert_allclose(there.D, here.D)
    assert (
        here.predict(da.from_array(rows, CHUNKS)).compute().tolist() == here.predict(rows).tolist()
    )


@pytest.mark.parametrize("distance", ["sqeuclidean", "cosine"])
def test_a_poor_minimum_is_remedied_as_on_one_machine(client, distance):
    rows = oracle.blobs(0, 600, 8, 7, spread=4)
    with pytest.warns(ck.RemedyWarning):
        here = ck.kmeans(rows, 7, distance=distance, seed=6)
    with pytest.warns(ck.RemedyWarning):
        there = ck.kmeans(da.from_array(rows, (250, 8)), 7, distance=distance, seed=6)
    assert there.IDX.compute().tolist() == here.IDX.tolist()


def test_fcm_on_a_frame_agrees_with_one_machine(client):
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(name="x", w=1 + np.arange(3000) % 3)
    options = {"weights": "w", "standardize": True, "missing": "mean"}
    here, there = ck.fcm(frame, 2, **options), ck.fcm(dd.from_pandas(frame, 3), 2, **options)
    assert (there.columns, there.iterations) == (here.columns, here.iterations)
    np.testing.assert_allclose(there.U, here.U)


def test_numbers_left_out_of_a_frame_are_pointed_out(client):
    frame = pd.DataFrame({"id": np.arange(1000, 1060), "a": X[1:61, 0]})
    with pytest.warns(ck.DataWarning, match='left out "id"'):
        ck.kmeans(dd.from_pandas(frame, 2), 2)


def test_large_messages_do_not_clash(client):
    wide = oracle.blobs(0, 400, 700, 30, spread=0.3)
    for k in (20, 30):
        there = ck.kmeans(da.from_array(wide, (150, -1)), k, start="sample")
        assert there.IDX.compute().tolist() == ck.kmeans(wide, k, start="sample").IDX.tolist()


def test_without_a_client_the_rows_come_here():
    there = ck.kmeans(da.from_array(X, CHUNKS), 4, distance="cityblock")
    assert there.IDX.tolist() == ck.kmeans(X, 4, distance="cityblock").IDX.tolist()


@pytest.mark.parametrize(
    "options",
    [{"distance": "cityblock"}, {"online_phase": True}, {"refine": True}, {"missing": "median"}],
    ids=str,
)
def test_what_cannot_be_merged_is_refused(client, options):
    with pytest.raises(ck.OptionError, match="cannot run on Dask"):
        ck.kmeans(da.from_array(X, CHUNKS), 3, **options)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_workers_read_and_write_the_files(cluster, cli, suffix):
    frame = pd.DataFrame(X.round(3), columns=list("abcdef"))
    frame.to_csv("all.csv", index=False)
    os.mkdir("in")
    for number, rows in ((2, frame[:1000]), (3, frame[:0]), (10, frame[1000:])):
        (rows.to_csv if suffix == ".csv" else rows.to_parquet)(f"in/{number}{suffix}", index=False)
    cli("kmeans", "all.csv", "-k", 4, "-o", "all-out.csv")
    remote = ["--scheduler", cluster.scheduler_address]
    assert (
        cli("kmeans", "in", "-k", 4, *remote, "-o", "a", "--save-model", "m.json").returncode == 0
    )
    assert cli("predict", "m.json", f"in/*{suffix}", *remote, "-o", "b").returncode == 0
    read = pd.read_csv if suffix == ".csv" else pd.read_parquet
    for folder in "ab":
        parts = [read(f"{folder}/{number}{suffix}") for number in (2, 10)]
        np.testing.assert_array_equal(pd.concat(parts).astype(float), pd.read_csv("all-out.csv"))


def test_a_partitioned_folder_is_read_as_pyarrow_reads_it(cluster, cli):
    frame = pd.DataFrame(X[1:61, :2], columns=["a", "b"])
    frame = frame.assign(year=2020 + np.arange(60) // 30, city=["New York", "Oslo"] * 30)
    frame.to_parquet("in", partition_cols=["year", "city"])
    os.makedirs("in/_temporary/0")
    frame[["a", "b"]].to_parquet("in/_temporary/0/part.parquet")

    def read(folder):
        return ds.dataset(folder, partitioning="hive").to_table().to_pandas()

    remote, whole = ["--scheduler", cluster.scheduler_address], read("in")
    expected = ck.kmeans(whole, 3)
    done = cli("kmeans", "in", "-k", 3, *remote, "-o", "a", "--save-model", "m.json")
    assert "city (text)" in done.stderr
    assert ck.load_model("m.json").columns == expected.columns == ["a", "b", "year"]
    assert cli("predict", "m.json", "in/**/*.parquet", *remote, "-o", "b").returncode == 0
    for folder in "ab":
        pd.testing.assert_frame_equal(
            read(folder), whole.assign(cluster=expected.IDX), check_like=True
        )
    centre = ["kmeans", "in", "-k", 1, *remote, "--emit", "C"]
    assert cli(*centre, "--exclude", "year").stdout.startswith("a,b\n")
    assert cli(*centre, "--columns", "b,year").stdout.split()[0] == "b,year"
    assert '"city" is text' in cli(*centre, "--columns", "a,city").stderr


def test_workers_keep_places_and_name_the_file_they_warn_of(cluster, cli):
    os.mkdir("in")
    Path("in/1.csv").write_text("a,b\n1,2\n# note\n,\n2,3\n")
    remote = ["in", "--scheduler", cluster.scheduler_address, "--emit", "idx", "-q", "-o", "out"]
    for command in (["kmeans", "-k", 1, "--save-model", "m.json"], ["predict", "m.json"]):
        assert "Warning: 1.csv: skipped line 3" in cli(*command, *remote).stderr
        assert Path("out/1.csv").read_text() == 'cluster\n1\n""\n1\n'


def test_no_output_lands_on_a_part(cli):
    os.mkdir("in")
    Path("in/1.csv").write_text("a,b\n1,2\n3,4\n")
    for flags in (["--emit", "C", "-o", "in/1.csv"], ["-o", "out", "--save-model", "in/1.csv"]):
        done = cli("kmeans", "in", "-k", 1, "--scheduler", "local", *flags)
        assert "would overwrite INPUT" in done.stderr


@pytest.mark.parametrize(
    ("package", "release", "message"),
    [("python", "3.99.1.final.0", "has Python 3.99"), ("clusterkit", "99", "has clusterkit 99")],
)
def test_a_worker_with_another_version_is_refused(client, monkeypatch, package, release, message):
    versions = client.get_versions(packages=["clusterkit"])
    next(iter(versions["workers"].values()))["packages"][package] = release
    monkeypatch.setattr(client, "get_versions", lambda **_: versions)
    with pytest.raises(ck.FitError, match=message):
        ck.kmeans(da.from_array(X, CHUNKS), 3)


def test_losing_the_last_worker_is_an_error(monkeypatch):
    monkeypatch.setattr(dask_rows, "_GRACE_SECONDS", 0.2)
    monkeypatch.setattr(dask_rows, "_POLL_SECONDS", 0.05)
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **addresses) as lone,
        distributed.Client(lone),
    ):

        def end_the_worker(event):
            if isinstance(event, Iteration) and lone.workers:
                lone.sync(next(iter(lone.workers.values())).close)

        with pytest.raises(ck.FitError, match="lost its last worker"):
            ck.kmeans(da.from_array(X, CHUNKS), 3, display=end_the_worker)


def test_a_bad_line_on_a_worker_is_named(cluster, cli):
    os.mkdir("in")
    Path("in/1.csv").write_text("a,b\n1,2\n3,4\n")
    Path("in/2.csv").write_text("a,b\n5,6\n0,0\n")
    remote = ["--scheduler", cluster.scheduler_address, "--emit", "C"]
    done = cli("kmeans", "in", "-k", 2, "--distance", "cosine", *remote)
    assert (done.returncode, "2.csv, line 3" in done.stderr) == (1, True)


def test_an_unreachable_scheduler_is_a_clear_error(cli, iris_csv):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        done = cli("kmeans", iris_csv, "-k", 3, "--scheduler", address, "--emit", "C")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "cannot reach" in done.stderr


@pytest.mark.parametrize("method", [ck.kmeans, ck.fcm])
def test_a_killed_worker_changes_nothing(client, method):
    rows, killed = X.round(), []

    def kill_a_busy_worker(event):
        if isinstance(event, Iteration) and event.number == 3 and not killed:
            holder = next(w for w, keys in client.has_what().items() if "Shard" in str(keys))
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)

    there = method(da.from_array(rows, CHUNKS), 3, display=kill_a_busy_worker)
    assert killed
    for ours, expected in zip(there, method(rows, 3), strict=True):
        np.testing.assert_allclose(ours, expected)


@pytest.mark.parametrize("command", [["kmeans", "-k"], ["fcm", "--exponent", 1.2, "-c"]])
def test_categories_logs_and_gaps_agree_with_one_file(cluster, cli, command):
    frame = pd.DataFrame(np.exp(X[:90, :3] / 4), columns=["a", "b", "c"])
    frame.loc[::7, "a"] = np.nan
    frame["plan"] = np.repeat(["gold", "", "basic"], 30)
    frame["note"] = [f"n{row}" for row in range(90)]  # few levels in each file, but not in all
    frame["city"] = np.repeat(["Lima", "Oslo", "Rome"], 30)
    frame.to_csv("all.csv", index=False)
    for city, part in frame.groupby("city"):
        Path(f"in/city={city}").mkdir(parents=True)
        part.drop(columns="city").to_csv(f"in/city={city}/part.csv", index=False)
    fit = [*command, 3, "--categorical", "auto", "--log", "b", "--missing", "partial"]
    remote = ["--scheduler", cluster.scheduler_address]
    cli(*fit, "all.csv", "--standardize", "-o", "one.csv", "--save-model", "one.json")
    done = cli(*fit, "in", "--standardize", *remote, "-o", "a", "--save-model", "m.json")
    assert done.returncode == 0, done.stderr
    here, there = ck.load_model("one.json"), ck.load_model("m.json")
    assert there.columns == here.columns
    np.testing.assert_allclose(there.centres, here.centres, atol=1e-9)
    assert cli("predict", "m.json", "in", *remote, "-o", "b").returncode == 0
    for folder in "ab":
        parts = map(pd.read_csv, sorted(Path(folder).glob("*/*.csv")))
        assert pd.concat(parts).cluster.tolist() == pd.read_csv("one.csv").cluster.tolist()


def test_the_profile_and_the_baseline_agree_with_one_machine(client):
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(note="text")
    here, there = (ck.kmeans(rows, 3, start=X[1:4]) for rows in (frame, dd.from_pandas(frame, 3)))
    with pytest.warns(ck.DataWarning, match="lacks note"):
        pd.testing.assert_frame_equal(there.profile(), here.profile()[:-1])
    assert there.model.baseline.sizes.tolist() == here.sizes.tolist()
    assert there.model.baseline.far_distance == pytest.approx(here.model.baseline.far_distance)


def test_steps_number_the_rows_past_those_that_are_left_out(client, capsys):
    X, shown = np.arange(24.0).reshape(12, 2), []
    X[[0, 4, 5], 0] = np.nan
    for rows in (X, da.from_array(X, (4, 2))):
        ck.kmeans(rows, start=X[[1, 11]], display="steps")
        shown.append(capsys.readouterr())
    assert any(shown[0])
    assert shown[0] == shown[1]
