"""Standard error: the report, warnings and the progress bar."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clusterkit.errors import ClusterkitWarning
from clusterkit.events import Event, Listener, Note, ignore
from clusterkit.report.content import Content
from clusterkit.report.display import listener_for
from clusterkit.report.progress import ProgressBar
from clusterkit.report.terminal import rendered, wrapped
from clusterkit.support.words import printable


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
