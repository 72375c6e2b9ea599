import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from clusterkit import native
from clusterkit.api import default_stream
from clusterkit.cli.main import run
from clusterkit.methods.fcm import passes
from clusterkit.methods.kmeans import assignment
from clusterkit.methods.kmeans.fast import screens

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

DATA = Path(__file__).parent.parent / "data"


@pytest.fixture(autouse=True)
def no_default_stream(monkeypatch):
    monkeypatch.setattr(default_stream, "_default", None)


@pytest.fixture(scope="session")
def iris_csv():
    return str(DATA / "iris.csv")


@pytest.fixture(scope="session")
def meas(iris_csv):
    return np.loadtxt(iris_csv, delimiter=",", skiprows=1, usecols=range(4))


@pytest.fixture(params=["exact", "array", "compiled"])
def path(request, monkeypatch):
    """Sends even tiny data down one of the three paths, the tuned ones in many blocks."""
    screen = {
        "exact": assignment.Assignment,
        "array": screens.NumpyHamerlyScreen,
        "compiled": partial(screens.compiled, screens.HamerlyScreen),
    }
    is_compiled = request.param == "compiled"
    monkeypatch.setattr(screens, "choose_screen", lambda *_: screen[request.param])
    monkeypatch.setattr(native, "pays", lambda *_: is_compiled)
    monkeypatch.setattr(passes, "COMPILED_FROM", 0 if is_compiled else np.inf)
    if request.param != "exact":
        monkeypatch.setattr("clusterkit.data.rows._LEAST_BLOCK_CELLS", 64)
    return request.param


@pytest.fixture
def cli(capfdbinary, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capfdbinary.readouterr()
        return subprocess.CompletedProcess(arguments, status, out.decode(), err.decode())

    return call


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a shell command with `clusterkit` on the path, in an empty folder."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")

    def call(command):
        return subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    return call
