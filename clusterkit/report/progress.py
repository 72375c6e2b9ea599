"""A progress bar that appears only once work has gone on for a while."""

import time
from typing import Any

from clusterkit.events import Event, Iteration, Progress, RunStarted
from clusterkit.report.text import tell

_PATIENCE_SECONDS = 1.0


class ProgressBar:
    """Listens to a fit, and writes lines to standard error above the bar."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._bar: Any = None
        self._state: tuple[str, int, int | None] = ("Working", 0, None)

    def __call__(self, event: Event) -> None:
        detail = ""
        if isinstance(event, Progress):
            self._state = event.task, event.done, event.total
        elif isinstance(event, RunStarted):
            is_series = event.replicates > 1
            title = f"Replicate {event.replicate} of {event.replicates}" if is_series else "Fitting"
            self._state = title, event.replicate - 1, event.replicates if is_series else None
        elif isinstance(event, Iteration):
            detail = f", iteration {event.number}" + f", {event.moved:,} moved" * (event.phase == 1)
        else:
            return
        if self._bar is None and time.monotonic() - self._started > _PATIENCE_SECONDS:
            self._open()
        if self._bar is not None:
            title, done, total = self._state
            self._bar.tasks[0].total = total  # `update` cannot set it back to unknown
            self._bar.update(self._bar.task_ids[0], description=title + detail, completed=done)

    def _open(self) -> None:
        from rich import console, progress

        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}"),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._bar.add_task("")
        self._bar.start()

    def write(self, text: str) -> None:
        if self._bar is None:
            tell(text)
        else:
            self._bar.console.out(text, highlight=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
        self._bar, self._started = None, time.monotonic()
