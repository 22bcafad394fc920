"""Checks of the exporter's memory figures."""

from __future__ import annotations

from .. import recording as r
from ..recording import MIB, PODS
from .evidence import Evidence
from .parse import numeric_rows
from .verdict import Skip, Verdict, every, most, near

POD_MEMORY = "submeter_container_gpu_memory_used_bytes"
ROUNDING_MIB = 1  # nvidia-smi prints whole MiB
OVERHEAD_MIB = 8  # page tables that an allocation may bring with it


def _as_printed(label: str, size: float, readings: list[int]) -> Verdict:
    """nvidia-smi was read before and after the exporter looked; what moved in between widens the range."""
    low, high = min(readings), max(readings)
    return near(label, size / MIB, (low + high) / 2, (high - low) / 2 + ROUNDING_MIB, "MiB")


def _pids(run: Evidence) -> dict[str, int]:
    if any(reply["code"] == r.NO_PERMISSION for reply in run.replies(r.COMPUTE_V2, "parent")):
        raise Skip("under MIG the card's process list, which the exporter reads, needs privileges")
    return run.pids("listed_pid")


def _smi_rows(run: Evidence, query: str) -> list[list[int]]:
    printed = run.smi("memory", query)
    rows = [row for text in printed for row in numeric_rows(text)]
    if not rows:
        raise Skip(f"nvidia-smi gives no {query} figures here: {printed[0].strip()[:80]!r}")
    return rows


def card_memory(run: Evidence) -> Verdict:
    """The card's memory is what nvidia-smi shows."""
    rows = _smi_rows(run, "memory")
    readings = {"total": [row[0] for row in rows], "used": [row[1] for row in rows]}
    reserved = [row[0] for note in run.notes("smi", query="reserved") for row in numeric_rows(note["text"])]
    if reserved:
        readings["reserved"] = reserved
    metrics = run.scrape("memory")
    if len(set(readings["used"])) > 1:  # others are taking or freeing memory, so no two readings need agree
        del readings["used"]
    return every(
        _as_printed(kind, metrics.one(f"submeter_gpu_memory_{kind}_bytes"), readings[kind])
        for kind in readings
    )


def pod_memory(run: Evidence) -> Verdict:
    """Each pod's memory is what nvidia-smi shows for its process."""
    pids = _pids(run)
    rows = _smi_rows(run, "processes")
    metrics = run.scrape("memory")
    readings = {pod: [size for pid, size in rows if pid == pids[pod]] for pod in PODS}
    if not all(readings.values()):
        raise Skip("nvidia-smi does not list the workloads")
    return every(_as_printed(pod, metrics.one(POD_MEMORY, pod=pod), readings[pod]) for pod in PODS)


def memory_growth(run: Evidence) -> Verdict:
    """A pod's memory rises by what it allocates."""
    _pids(run)
    run.phase("memory")
    taken = {note["name"]: note["bytes"] / MIB for note in run.notes("growth")}
    return every(
        near(pod, run.rise("memory", POD_MEMORY, pod=pod) / MIB, taken[pod], OVERHEAD_MIB, "MiB")
        for pod in PODS
    )


def host_memory(run: Evidence) -> Verdict:
    """The memory of a process in no pod is unattributed."""
    pid = _pids(run)[r.HOST]
    run.need(r.COMPUTE_V2, r.MEMORY_V2)
    unattributed = run.scrape("memory").one("submeter_gpu_memory_unattributed_bytes") / MIB
    listed = r.entries(run.replies(r.COMPUTE_V2, "lists", ["memory"])[-1])
    held = next(entry["usedGpuMemory"] for entry in listed if entry["pid"] == pid) / MIB
    return Verdict(
        unattributed >= held, f"{unattributed:.0f} MiB is unattributed; the process holds {held:.0f}"
    )


def memory_adds_up(run: Evidence) -> Verdict:
    """Memory: pods + unattributed = the card, in every scrape."""
    if run.card["mig"] and not any(m.all("submeter_gpu_memory_used_bytes") for m in run.scrapes()):
        raise Skip("under MIG the card's own memory needs privileges")
    run.need(r.MEMORY_V1)
    equal = [
        sum(m.all(POD_MEMORY)) + m.one("submeter_gpu_memory_unattributed_bytes")
        == m.one("submeter_gpu_memory_used_bytes")
        for m in run.scrapes()
    ]
    return most(equal, "scrapes add up", share=1)


CHECKS = (card_memory, pod_memory, memory_growth, host_memory, memory_adds_up)
