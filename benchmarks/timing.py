"""Timing calls and processes, and printing tables."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

CLUSTERKIT = str(Path(sys.executable).with_name("clusterkit"))
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# A peer's idle threads spin for a moment after its call, which would slow whoever goes next.
_SETTLE_SECONDS = 0.15


def timed(call: Callable[[], Any], budget: float = 1.5) -> tuple[float, Any]:
    """The best of up to seven calls, and the last result. A call over `budget` is not repeated."""
    time.sleep(_SETTLE_SECONDS)
    times: list[float] = []
    while len(times) < 7 and sum(times) < budget:
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def process_seconds(*command: Any, budget: float = 3, **environment: str) -> float:
    def call() -> None:
        subprocess.run(list(map(str, command)), check=True, env=installed() | environment, **_QUIET)

    return timed(call, budget)[0]


def installed() -> dict[str, str]:
    """The environment, with Python's bytecode cache on, as it is for an installed package."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def watched(*command: Any) -> tuple[float, float]:
    """A process's seconds, and its peak of anonymous memory in MB, sampled every 5 ms."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), env=installed(), **_QUIET)
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - started, peak / 1e6


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: Any) -> None:
    shown = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.1f}x"


def summary(subject: str, ratios: Sequence[float]) -> None:
    mean = statistics.geometric_mean(ratios)
    print(f"\n{subject}: geometric mean {times(mean)}, least {times(min(ratios))}.", flush=True)
