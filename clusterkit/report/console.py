"""Standard error: the report, warnings and the progress bar."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from clusterkit.errors import ClusterkitWarning
from clusterkit.events import Event, Iteration, Listener, Note, Progress, RunStarted, ignore
from clusterkit.report.content import Content, rendered, tell, wrapped
from clusterkit.report.display import listener_for
from clusterkit.vocabulary import printable

_PATIENCE_SECONDS = 1.0


class Console:
    """Holds lines back until work is under way, so that bad input gets its one line alone."""

    def __init__(self, level: str) -> None:
        self.is_quiet = level == "off"
        self._bar = ProgressBar()
        self._held: list[str] | None = []
        self.warnings: list[str] = []
        self._said: set[str] = set()
        self.listeners: list[Listener] = [] if self.is_quiet else [listener_for(level, self.write)]
        self.progress: Listener = self._bar if not self.is_quiet and sys.stderr.isatty() else ignore
        self.listeners.append(self.progress)

    def __call__(self, event: Event) -> None:
        self.release()
        if isinstance(event, Note) and self._is_repeat(event.text):
            return
        for listener in self.listeners:
            listener(event)

    def write(self, text: str) -> None:
        if self._held is None:
            self._bar.write(text)
        else:
            self._held.append(text)

    def report(self, content: Content) -> None:
        """`content` is lazy, so that a quiet run does not work it out."""
        for item in () if self.is_quiet else content:
            self.write(wrapped(rendered(item)) if isinstance(item, str) else rendered(item))

    def release(self) -> None:
        held, self._held = self._held, None
        for line in held or ():
            self.write(line)

    def end_bar(self) -> None:
        self.release()
        self._bar.close()

    def _is_repeat(self, text: str) -> bool:
        is_repeat = text in self._said
        self._said.add(text)
        return is_repeat

    def _warn(self, message: Warning | str, *_: Any, **__: Any) -> None:
        text = message.text if isinstance(message, ClusterkitWarning) else str(message)
        if not self._is_repeat(text):
            self.warnings.append(text)
            self.write(wrapped(f"Warning: {printable(text)}"))

    @contextmanager
    def active(self) -> Iterator[Console]:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ClusterkitWarning)
            warnings.showwarning = self._warn
            try:
                yield self
                self.release()
            finally:
                self._bar.close()


class ProgressBar:
    """Listens to a fit, and writes lines to standard error above the bar."""

    def __init__(self) -> None:
        self._bar: Any = None
        # A step may be long and send no event, so the clock opens the bar.
        self._timer: threading.Timer | None = None
        self._lock = threading.RLock()
        self._detail = ""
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
        self._detail = detail
        if self._timer is None:
            self._timer = threading.Timer(_PATIENCE_SECONDS, self._open)
            self._timer.daemon = True
            with suppress(RuntimeError):  # no room for a thread
                self._timer.start()
        self._show()

    def _show(self) -> None:
        with self._lock:
            if self._bar is not None:
                (title, done, total), task = self._state, self._bar.tasks[0]
                task.total = total  # `update` cannot set it back to unknown
                self._bar.update(task.id, description=title + self._detail, completed=done)

    def _open(self) -> None:
        from rich import console, progress

        bar = progress.Progress(
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}"),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task("")
        with self._lock:
            if self._timer is threading.current_thread():  # or else the work has ended
                self._bar = bar
                self._show()
                bar.start()

    def write(self, text: str) -> None:
        with self._lock:
            if self._bar is None:
                tell(text)
            else:
                self._bar.console.out(text, highlight=False)

    def close(self) -> None:
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
            if self._bar is not None:
                self._bar.stop()
            self._bar = self._timer = None
