"""`--display`: MATLAB's lines, or each iteration worked out in full as a textbook would."""

import math
from collections.abc import Sequence

import numpy as np

from clusterkit.events import (
    Event,
    Iteration,
    Listener,
    Note,
    Preview,
    Reassigned,
    RunChosen,
    RunEnded,
    RunStarted,
    Searched,
)
from clusterkit.report.content import Write, table
from clusterkit.support.arrays import Floats
from clusterkit.vocabulary import listing

_MOST_ROWS, _MOST_CLUSTERS, _MOST_VALUES = 20, 8, 6


def listener_for(level: str, write: Write) -> Listener:
    """`level` is "final", "iter" or "steps"."""
    lines = MatlabLines(level == "iter", write)
    if level != "steps":
        return lines

    steps = Steps(write)

    def both(event: Event) -> None:
        steps(event)
        lines(event)

    return both


class MatlabLines:
    def __init__(self, every_iteration: bool, write: Write) -> None:
        self.every_iteration, self.write = every_iteration, write

    def __call__(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self.run = event
        if isinstance(event, Note):
            self.write(event.text)
        elif isinstance(event, Searched):
            old, new = f"{event.before:g}", f"{event.after:g}"
            gain = f"lowered the total from {old} to {new}"
            self.write(
                f"{event.name} {gain if float(new) < float(old) else 'found no lower total'}."
            )
        elif isinstance(event, RunStarted | Iteration | RunEnded | RunChosen):
            (self._kmeans if self.run.method == "kmeans" else self._fcm)(event)

    def _kmeans(self, event: Event) -> None:
        if isinstance(event, RunStarted) and self.every_iteration:
            self.write(f"{'iter':>6}\t{'phase':>6}\t{'num':>8}\t{'sum':>12}")
        elif isinstance(event, Iteration) and self.every_iteration:
            self.write(
                f"{event.number:6}\t{event.phase:6}\t{event.moved:8}\t{event.objective():12g}"
            )
        elif isinstance(event, RunEnded):
            self.write(
                f"Replicate {event.replicate}, {event.iterations} iterations, "
                f"total sum of distances = {event.objective:g}."
            )
        elif isinstance(event, RunChosen):
            self.write(f"Best total sum of distances = {event.objective:g}")

    def _fcm(self, event: Event) -> None:
        if isinstance(event, RunStarted) and event.replicates != 1:
            remedy = f"Trying a plus start at exponent {event.exponent:g}:"
            self.write(f"Replicate {event.replicate}:" if event.replicates else remedy)
        elif isinstance(event, Iteration) and self.every_iteration:
            self._fcm_line(event.number, event.objective())
        elif isinstance(event, RunEnded):
            if not self.every_iteration:
                self._fcm_line(event.iterations, event.objective)
            if event.improvement_reached:
                self.write("Minimum improvement reached.")
            elif event.converged:
                self.write("Memberships have settled.")
        elif isinstance(event, RunChosen) and self.run.replicate > 1:
            self.write(f"Kept obj. fcn = {event.objective:f}")

    def _fcm_line(self, number: int, objective: float) -> None:
        self.write(f"Iteration count = {number}, obj. fcn = {objective:f}")


def _short(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{round(value, 2) + 0.0:g}" if value == 0 or 0.1 <= abs(value) < 1e4 else f"{value:.3g}"


def _point(values: Floats) -> str:
    cut = ", ..." * (len(values) > _MOST_VALUES)
    return f"({', '.join(map(_short, values[:_MOST_VALUES].tolist()))}{cut})"


class Steps:
    def __init__(self, write: Write) -> None:
        self.write = write

    def __call__(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._start(event)
        elif isinstance(event, Reassigned):
            self._distances(event.preview(_MOST_ROWS), event.moved)
        elif isinstance(event, Iteration):
            self._iteration(event)

    def _start(self, event: RunStarted) -> None:
        self.distance, self.number = event.distance, 0
        is_series = max(event.replicate, event.replicates) > 1
        title = f"Replicate {event.replicate}, start" if is_series else "Start"
        if event.centres is None or event.preview is None:
            self.write(f"{title}: random memberships\n")
            return
        self._centres(title, event.centres())
        self.write("")
        preview = event.preview(_MOST_ROWS)
        if event.method == "kmeans":
            self._distances(preview, None)
        else:
            self._memberships(preview)

    def _iteration(self, event: Iteration) -> None:
        self.number = event.number
        if event.phase != 1:
            self.write(
                f"Iteration {event.number}" + ": online phase, single moves" * bool(event.phase)
            )
        if event.phase:
            self._members(event.preview(_MOST_ROWS))
        self._centres("New centres", event.centres())
        if event.phase:
            kind = "squared" if self.distance == "sqeuclidean" else self.distance
            self.write(f"Sum of {kind} distances: {event.objective():g}\n")
        else:
            self.write(f"Objective: {event.objective():g}")
            self._memberships(event.preview(_MOST_ROWS))

    def _centres(self, title: str, centres: Floats) -> None:
        self.points = [f"V{j} = {_point(centre)}" for j, centre in enumerate(centres, 1)]
        self.write(f"{title}: {listing(self.points, _MOST_CLUSTERS)}")

    def _distances(self, preview: Preview, moved: int | None) -> None:
        is_squared = self.distance == "sqeuclidean"
        kind = (
            "Euclidean distances (plain, not squared)"
            if is_squared
            else f"{self.distance} distances"
        )
        title = "Last pass" if moved == 0 else f"Iteration {self.number + 1}"
        self.write(f"{title}: {kind} to the centres")
        distances = np.sqrt(preview.distances) if is_squared else preview.distances
        least = np.nanmin(distances, axis=1, keepdims=True)
        rule = "lowest number wins" if moved is None else "no move on a tie"
        tied = [[f"V{j + 1}" for j in np.flatnonzero(row)] for row in distances == least]
        notes = [f"tie: {' and '.join(names)}; {rule}" * (len(names) > 1) for names in tied]
        shown = np.column_stack([distances[:, :_MOST_CLUSTERS], least])
        form = ".2f" if 0.1 <= np.nanmax(shown) < 1e7 else ".3g"
        self._table(preview, "to V", shown, form, notes)
        if moved == 0:
            self.write("No row changes cluster, so the run stops.")
            self._members(preview)
            self.write("")

    def _memberships(self, preview: Preview) -> None:
        if preview.memberships is not None:
            self.write("Memberships from these centres")
            shown = preview.memberships[:, :_MOST_CLUSTERS]
            self._table(preview, "in V", shown, ".3f", [""] * len(shown))
            self.write("")

    def _table(
        self, preview: Preview, prefix: str, values: Floats, form: str, notes: Sequence[str]
    ) -> None:
        """`values` has a column for each cluster shown, and may have one more for the nearest."""
        k = preview.distances.shape[1]
        names = [f"{prefix}{j + 1}" for j in range(min(k, _MOST_CLUSTERS))]
        header = [
            "row",
            "point",
            *names,
            *["nearest"] * (values.shape[1] - len(names)),
            "cluster",
            "",
        ]
        lines = zip(preview.numbers, preview.values, values, preview.labels + 1, notes, strict=True)
        rows = (
            [str(number), _point(point), *(format(cell, form) for cell in cells), str(label), note]
            for number, point, cells, label, note in lines
        )
        self.write(table(header, rows, left=(1, len(header) - 1)))
        cuts = [f"the first {len(values)} of {preview.total_rows:,} rows"] * (
            len(values) < preview.total_rows
        )
        cuts += [f"the first {len(names)} of {k:,} clusters"] * (len(names) < k)
        if cuts:
            self.write(f"(cut to {' and '.join(cuts)})")

    def _members(self, preview: Preview) -> None:
        among = " (of the rows shown)" * (len(preview.labels) < preview.total_rows)
        for j in range(min(preview.distances.shape[1], _MOST_CLUSTERS)):
            members = ", ".join(map(str, preview.numbers[preview.labels == j]))
            self.write(f"Cluster {j + 1}{among}: {{{members}}}")
