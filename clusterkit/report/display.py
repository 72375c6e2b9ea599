"""MATLAB's display lines."""

from clusterkit.events import (
    Event,
    Iteration,
    Listener,
    Note,
    RunChosen,
    RunEnded,
    RunStarted,
    Searched,
)
from clusterkit.report.terminal import Write


def listener_for(level: str, write: Write) -> Listener:
    """`level` is "final", "iter" or "steps"."""
    lines = MatlabLines(level == "iter", write)
    if level != "steps":
        return lines
    from clusterkit.report.steps import Steps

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
