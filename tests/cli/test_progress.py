"""The progress bar."""

import numpy as np

import clusterkit as ck
from clusterkit.data import starts
from clusterkit.events import Progress
from clusterkit.report import console


def test_the_bar_appears_during_a_step_that_sends_no_event(monkeypatch, capsys):
    monkeypatch.setattr(console, "_PATIENCE_SECONDS", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    bar = console.ProgressBar()
    bar(Progress("Waiting", 0, None))
    bar._timer.join()
    bar.close()
    assert "Waiting" in capsys.readouterr().err


def test_a_long_plus_start_tells_how_far_it_is(monkeypatch):
    monkeypatch.setattr(starts, "_CELLS_A_REPORT", 100)
    events = []
    ck.kmeans(np.arange(100.0)[:, None], 7, start="plus", display=events.append)
    steps = [event for event in events if getattr(event, "task", "") == "Choosing the start"]
    assert [(step.done, step.total) for step in steps] == [(2, 7), (4, 7), (6, 7)]
