"""Making sure that a Dask cluster can do the work, and waiting for it only while it still can."""

import asyncio
import time
import weakref
from typing import Any

from clusterkit.errors import FitError

# Long enough for a worker that died to be started again.
_GRACE_SECONDS = 20.0
_POLL_SECONDS = 1.0
# Clients that have had a worker during this job. A cluster that scales up from none is waited for.
_staffed: weakref.WeakSet[Any] = weakref.WeakSet()


def check_cluster(client: Any) -> None:
    """Begin a job. Code sent to another Python can crash it, with no word of why."""
    found = client.get_versions(packages=["clusterkit"])
    (_staffed.add if found["workers"] else _staffed.discard)(client)
    others = {"the Dask scheduler": found["scheduler"]}
    others |= {f"the Dask worker at {at}": versions for at, versions in found["workers"].items()}
    ours = _releases(found["client"])
    for who, versions in others.items():
        for name, release in _releases(versions).items():
            if release != ours.get(name, release):
                raise FitError(
                    f"{who} has {name} {release}, but this process has {ours[name]}; "
                    "install the same on both"
                )


def _releases(versions: Any) -> dict[str, str]:
    packages = versions["packages"]
    releases = {"Python": ".".join(packages["python"].split(".")[:2])}
    # Code that is on the path without being installed has no version to compare.
    return releases | ({"clusterkit": own} if (own := packages.get("clusterkit")) else {})


def in_order(client: Any, tasks: list[Any]) -> list[Any]:
    """The tasks' results. If several fail, the error is the first task's, not the quickest's."""
    results: list[Any] = client.sync(_while_staffed, client, tasks)
    _staffed.add(client)
    return results


async def _gather(client: Any, tasks: list[Any]) -> list[Any]:
    try:
        return list(await client.gather(tasks, asynchronous=True))
    except Exception:
        return [await client.gather(task, asynchronous=True) for task in tasks]


async def _while_staffed(client: Any, tasks: list[Any]) -> list[Any]:
    """Dask itself would wait for ever for a new worker."""
    gathering, last_seen = asyncio.ensure_future(_gather(client, tasks)), time.monotonic()
    try:
        while not (await asyncio.wait([gathering], timeout=_POLL_SECONDS))[0]:
            if await client.nthreads(asynchronous=True):
                _staffed.add(client)
                last_seen = time.monotonic()
            elif client not in _staffed:
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > _GRACE_SECONDS:
                raise FitError(
                    f"the Dask cluster lost its last worker, and had no other within "
                    f"{_GRACE_SECONDS:g} seconds; see the workers' logs"
                )
        return gathering.result()
    finally:
        gathering.cancel()
