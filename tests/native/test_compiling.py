"""Compiling kernels, storing them, and doing without. Each run has its own cache folder."""

import os
import signal
import subprocess
import sys
from importlib.machinery import ModuleSpec

import numpy as np
import oracle
import psutil
import pytest

import clusterkit as ck
from clusterkit import native
from clusterkit.methods.fcm import passes
from clusterkit.native import store

HERE = os.path.dirname(__file__)
PROGRAM = """
import sys, numpy as np
from clusterkit import native
def tell(event):
    print("told " * hasattr(event, "text"), end="")
low, high = np.zeros(1), np.zeros(1)
kernels = native.load("sample_kernel", listen=tell)
kernels.widen(np.array([3.0, -2.0]), low, high)
print(low[0], high[0], "numba" in sys.modules, end="")
"""
COMPILED, LINKED = "told -2.0 3.0 False", "-2.0 3.0 False"


def begin(folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.Popen(command, cwd=HERE, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    return process.communicate(timeout=120)[0]


def test_two_first_runs_compile_and_later_ones_only_link(tmp_path):
    together = list(map(output, [begin(tmp_path), begin(tmp_path)]))
    assert COMPILED in together
    assert set(together) <= {COMPILED, LINKED}
    assert output(begin(tmp_path)) == LINKED
    assert {file.suffix for file in (tmp_path / "clusterkit").iterdir()} == {".kernels"}


def test_a_run_with_nowhere_to_write_still_works(tmp_path):
    (tmp_path / "file").touch()
    assert output(begin(tmp_path / "file")) == COMPILED


CODE = store.Code("module", "processor", ["one", "two"], {"gone": store.digest([])}, b"a\0code")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """As in a process that has loaded nothing, with nothing stored."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    fresh = {"_loaded": {}, "_stored": store.read, "_has_failed": False, "_seconds_without": 0.0}
    for name, value in (fresh | {"_ALONG": ()}).items():
        monkeypatch.setattr(native, name, value)
    return tmp_path / "clusterkit"


def test_damaged_code_is_never_returned(cache):
    store.write(CODE)
    assert store.read("module") == [CODE]
    (file,) = cache.iterdir()
    whole = file.read_bytes()
    for damaged in (b"", bytes(4), whole[:-1], whole.replace(b"code", b"coda")):
        file.write_bytes(damaged)
        assert store.read("module") == []


def test_a_package_that_cannot_be_written_to_uses_the_users_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "__pycache__").touch()  # a file in the way stops even root
    monkeypatch.setattr(store, "_HERE", tmp_path)
    store.write(CODE)
    assert store.read("module") == [CODE]
    assert len(list((tmp_path / "cache" / "clusterkit").iterdir())) == 1


def test_another_processors_code_does_not_make_a_small_job_compile(cache):
    store.write(CODE)
    assert not native.pays("module", 0.1)
    assert native.pays("module", 10)


def test_code_made_under_other_settings_is_not_used(cache, monkeypatch):
    monkeypatch.setenv("NUMBA_OPT", "0")
    store.write(CODE)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert store.read("module") == [CODE]
    monkeypatch.delenv("NUMBA_OPT")
    assert store.read("module") == []


def test_code_made_by_another_numba_is_not_used(cache, tmp_path, monkeypatch):
    assert os.path.exists(store.find_spec("numba").origin.replace("__init__", "_version"))
    spec = ModuleSpec("numba", None, origin=str(tmp_path / "__init__.py"))
    monkeypatch.setattr(store, "find_spec", lambda _: spec)
    (tmp_path / "_version.py").write_text("1")
    store.write(CODE)
    (tmp_path / "_version.py").write_text("2")
    assert store.read("module") == []


@pytest.fixture
def package(cache, tmp_path, monkeypatch):
    """A module of kernels that takes a number from another, by way of a third."""
    (folder := tmp_path / "own").mkdir()
    (folder / "__init__.py").touch()
    (folder / "far.py").write_text("FACTOR = 2")
    (folder / "near.py").write_text("from .far import FACTOR")
    (folder / "loops.py").write_text(
        "from own import near\n"
        "def times(x: int) -> int: return x * near.FACTOR\n"
        "def self_test(kernels): return kernels.times(3) == 6\n"
        "KERNELS = (times,)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    return folder


def test_code_goes_stale_with_any_source_that_it_uses(package):
    assert native.load("own.loops").times(21) == 42
    (package / "unused.py").write_text("1")
    assert store.read("own.loops")
    (package / "far.py").write_text("FACTOR = 3")
    assert not store.read("own.loops")


@pytest.mark.parametrize(
    ("source", "cause"),
    [("FACTOR = 3", "failed its self-test"), ("import os; os._exit(9)", "ended with status 9")],
)
def test_wrong_code_or_a_crash_stores_nothing(package, cache, source, cause):
    (package / "far.py").write_text(source)
    with pytest.warns(ck.ClusterkitWarning, match=cause):
        assert native.load("own.loops") is None
    assert not cache.exists()


def test_ctrl_c_ends_the_compiler(package):
    (package / "far.py").write_text(
        "import os, pathlib, signal, time\n"
        "pathlib.Path(__file__).with_name('pid').write_text(str(os.getpid()))\n"
        f"os.kill({os.getpid()}, signal.SIGINT)\n"
        "time.sleep(600)"
    )
    # A shell starts its background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        native.load("own.loops")
    signal.signal(signal.SIGINT, before)
    assert not psutil.pid_exists(int((package / "pid").read_text()))


def test_with_no_compiler_every_job_runs_and_one_warning_is_given(cache, monkeypatch):
    X = oracle.blobs(0, 5000, 2, 4)
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")

    def fits():
        return ck.kmeans(X, 4, online_phase=True).IDX, ck.fcm(X, 4).U

    monkeypatch.setattr(native, "pays", lambda *_: False)
    expected = fits()
    monkeypatch.setattr(native, "pays", lambda *_: True)
    monkeypatch.setattr(passes, "COMPILED_FROM", 0)
    with pytest.warns(ck.ClusterkitWarning, match="NUMBA_DISABLE_JIT") as caught:
        found, refined = fits(), ck.kmeans(X[:60], 4, refine=True)
    assert len(caught) == 1
    np.testing.assert_equal(found, expected)
    assert refined.sumd.sum() <= ck.kmeans(X[:60], 4).sumd.sum()


BANNED = """
import ctypes, sys
from clusterkit import native
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE, from Linux 6.3
    sys.exit(77)
print(native.load("sample_kernel"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="a Linux feature")
def test_a_ban_on_executable_memory_gives_a_warning():
    assert native.load("sample_kernel")
    run = subprocess.run([sys.executable, "-c", BANNED], cwd=HERE, capture_output=True, text=True)
    if run.returncode == 77:
        pytest.skip("this system has no such ban")
    assert (run.returncode, run.stdout) == (0, "None\n")
    assert "executable memory" in run.stderr
