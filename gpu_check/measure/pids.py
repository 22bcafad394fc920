"""Works out what the driver calls a workload, which in a container need not be its own pid."""

from __future__ import annotations

from ..recording import MIB


def _only(pids: set[int]) -> int | None:
    return next(iter(pids)) if len(pids) == 1 else None


def listed_pid(
    pid: int, size: int, before: dict[int, int], opened: dict[int, int], holding: dict[int, int]
) -> int | None:
    """From the process lists before it had a context, with one, and once it had taken `size` more bytes."""
    grown = {p for p in holding.keys() & opened.keys() if abs(holding[p] - opened[p] - size) <= 16 * MIB}
    new = holding.keys() - before.keys()
    for candidates in (grown & new, grown, new):
        if candidates:
            return pid if pid in candidates else _only(candidates)
    return None


def sampled_pid(pid: int, listed: int | None, before: set[int], after: set[int]) -> int | None:
    """From the pids in the ring before it had a context, and after it had worked."""
    new = after - before
    if listed in after:
        return listed
    return pid if pid in new else _only(new)
