"""Past memory: the same bytes from scratch files, which never outlive the run."""

import errno
import os
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import oracle
import pytest

import clusterkit as ck
from clusterkit.options import byte_size
from clusterkit.support import limits, memory


@pytest.fixture
def scratch_files(monkeypatch):
    """Makes even small arrays go to scratch files under a limit, and counts those."""
    opened, make = [], memory._scratch_file
    monkeypatch.setattr(memory, "_TRIFLE", 0)
    monkeypatch.setattr(memory, "_scratch_file", lambda: opened.append(1) or make())
    return opened


@pytest.mark.parametrize(
    "arguments",
    [
        "kmeans -k 4 --standardize --silhouette",
        "kmeans -k 4 --distance cityblock --online-phase --emit D",
        "fcm -c 3",
        "fcm -c 3 --emit json",
    ],
)
def test_scratch_files_give_the_same_bytes(cli, scratch_files, arguments):
    X = oracle.blobs(0, 20_000, 3, 4)
    X[::999, 0] = np.nan
    np.savetxt("in.csv", X, "%.4f", ",")
    in_memory = cli(*arguments.split(), "in.csv")
    assert not scratch_files
    assert cli(*arguments.split(), "in.csv", "--max-memory", "1MB").stdout == in_memory.stdout
    assert scratch_files


def test_a_full_scratch_disk_is_a_clear_error(scratch_files, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", refuse, raising=False)
    with pytest.raises(ck.OutputError, match="is full; point TMPDIR"):
        ck.kmeans(np.arange(100_000.0), 2, max_memory=1)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_stopped_run_leaves_nothing_behind(tmp_path, stop, status):
    (tmp_path / "out.csv").write_text("earlier")
    arguments = ["-m", "clusterkit", "kmeans", "-k", "2", "--max-memory", "1MB", "-o", "out.csv"]
    with subprocess.Popen(
        [sys.executable, *arguments],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"1.5,2\n3,4.5\n" * 2_000_000)
        process.stdin.flush()
        process.send_signal(stop)
        assert (process.wait(60), process.stderr.read()) == (status, b"")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("out.csv", "earlier")
    ]


@pytest.mark.parametrize("limit_file", ["job/memory.max", "memory/job/memory.limit_in_bytes"])
def test_a_containers_limit_is_respected(tmp_path, monkeypatch, limit_file):
    (tmp_path / limit_file).parent.mkdir(parents=True)
    (tmp_path / limit_file).write_text("300000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text("0::/job/step\n")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", Path(tmp_path / "own"))
    assert memory.available_memory() == 300_000_000


@pytest.mark.filterwarnings("ignore::clusterkit.ConvergenceWarning")
@pytest.mark.parametrize("method", [ck.kmeans, ck.fcm])
def test_no_table_of_rows_by_clusters_is_made(method):
    X = oracle.blobs(0, 100_000, 2, 9)
    method(X, start=X[:200], max_iter=1)
    tracemalloc.start()
    assert len(method(X, start=X[:200], max_iter=3).IDX) == len(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) * 200 * 8 / 5


def test_limits_are_named(meas, monkeypatch):
    with pytest.raises(ck.LimitError, match="100,001 clusters"):
        ck.kmeans(meas, 100_001)
    with pytest.raises(ck.LimitError, match="100,001 columns"):
        ck.kmeans(np.ones((2, 100_001)), 1)
    monkeypatch.setattr(limits, "MATRIX_CELLS", 400)
    with pytest.raises(ck.LimitError, match="450 cells of D"):
        _ = ck.kmeans(meas, 3).D


def test_sizes():
    assert [byte_size(text) for text in ("512MB", "1.5 GiB", "2g", "7")] == [
        512e6,
        1.5 * 2**30,
        2e9,
        7,
    ]


def test_fcms_labels_are_written_without_a_table_of_memberships(cli):
    np.save("in.npy", oracle.blobs(0, 100_000, 2, 9))
    arguments = "fcm", "in.npy", "-c", 200, "--start", "random", "--max-iter", 1, "--emit", "idx"
    cli(*arguments)
    tracemalloc.start()
    assert cli(*arguments).stdout.count("\n") == 100_001
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 200 * 8 / 5


@pytest.mark.parametrize("expected", [0, 7, 45, 1000])
@pytest.mark.parametrize("room", [0, 300, 10**6])
def test_a_spool_keeps_every_row_whatever_was_expected(expected, room, monkeypatch):
    workspace = memory.Workspace()
    monkeypatch.setattr(workspace, "fits", lambda size: size <= room)
    rows, spool = (
        np.arange(90.0).reshape(45, 2),
        memory.Spool(workspace, np.float64, (2,), expected),
    )
    for piece in np.split(rows, np.arange(9).cumsum()):
        spool.append(piece)
    np.testing.assert_array_equal(spool.finish(), rows)


@pytest.mark.skipif(sys.platform != "linux", reason="no other system enforces the limit")
@pytest.mark.parametrize("kilobytes", [700_000, 1_500_000])
def test_a_command_runs_under_a_limit_on_address_space(kilobytes, shell, tmp_path):
    np.savetxt(tmp_path / "x.csv", np.random.default_rng(0).random((60_000, 4)), delimiter=",")
    done = shell(f"ulimit -v {kilobytes}; clusterkit kmeans x.csv -k 2 --threads 2 --emit idx")
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()[-60_000:]) == {"1", "2"}


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        RuntimeError("can't start new thread"),
        ImportError("libarrow.so: failed to map segment from shared object"),
    ],
)
def test_reaching_that_limit_gives_one_line_that_names_it(error, monkeypatch):
    monkeypatch.setattr(limits, "_address_space", lambda: 700_000_000)
    monkeypatch.setattr(limits, "_reserve_little", lambda: None)
    with pytest.raises(ck.LimitError, match=r"`ulimit -v` allows 0\.7 GB"), limits.spared():
        raise error
