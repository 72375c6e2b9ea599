"""How a fit's runs begin, for either method."""

from dataclasses import dataclass, replace

from clusterkit.data.random_stream import RandomStream
from clusterkit.events import Listener, without_runs
from clusterkit.support.arrays import Floats


@dataclass(frozen=True)
class RunPlan:
    # A rule's name, (replicates, k, p) centres in the data's own units, or None for MATLAB's
    # start with the remedies.
    start: str | Floats | None
    replicates: int
    stream: RandomStream
    listen: Listener
    # The transforms and log offsets of the FCM model whose centres are the start.
    shapes: tuple[Floats | None, Floats | None] = None, None

    def quiet(self) -> RunPlan:
        """For fits that serve another job: progress and notes are passed on, but not the runs."""
        return replace(self, listen=without_runs(self.listen))
