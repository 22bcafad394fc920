"""Checks of the rest of what the exporter assumes about NVML: protocols, pids, costs and energy."""

from __future__ import annotations

import math
from statistics import median, stdev

from .. import recording as r
from ..recording import MIB, Record, entries
from .evidence import DECLINED, QUIET_PERCENT, Evidence, believable
from .verdict import Missing, Skip, Verdict, every, most, near

PROCESS_INFO_BYTES = 24
POLL_CALLS = (r.SAMPLES, r.PROCESS_UTILIZATION, r.COMPUTE_V2, r.GRAPHICS_V2, r.MPS_V2, r.MEMORY_V2, r.ENERGY)
POLL_BUDGET_MS = 100  # a tenth of the exporter's default interval


def _short(call: str) -> str:
    return call.replace("nvmlDeviceGet", "")


def calls_answer(run: Evidence) -> Verdict:
    """Every NVML call answers, with a code that we expect."""
    broken: dict[str, str] = {}
    for reply in run.all_replies:
        sizing = "capacity" in reply["args"] and reply["code"] == r.INSUFFICIENT_SIZE
        empty_mig_slot = "mig" in reply["args"] and reply["call"] == "nvmlDeviceGetUUID"
        other_card = reply["args"].get("gpu", run.card["index"]) != run.card["index"]
        if reply["code"] not in (r.SUCCESS, r.NOT_FOUND, *DECLINED) and not (
            sizing or empty_mig_slot or other_card
        ):
            cause = reply.get("error") or f"code {reply['code']}"
            if not cause.startswith("not made"):
                broken.setdefault(_short(reply["call"]), cause)
    if broken:
        return Verdict(False, "; ".join(f"{call}: {cause}" for call, cause in broken.items()))
    declined = sorted({_short(reply["call"]) for reply in run.all_replies if reply["code"] in DECLINED})
    return Verdict(True, f"{len(run.all_replies)} calls; unavailable: {', '.join(declined) or 'none'}")


def sizing(run: Evidence) -> Verdict:
    """A call with no buffer gives a size that is enough."""
    parts = []
    for call, code in (
        (r.PROCESS_UTILIZATION, r.INSUFFICIENT_SIZE),
        (r.COMPUTE_V2, r.INSUFFICIENT_SIZE),
        (r.SAMPLES, r.SUCCESS),
    ):
        pairs = [(a, b) for a, _, b in run.batches("sizing") if a["call"] == call and entries(b)]
        if pairs:
            # One more sample or process can come between the two calls.
            enough = all(a["code"] == code and a["out"]["count"] + 1 >= len(entries(b)) for a, b in pairs)
            codes = sorted({str(ask["code"]) for ask, _ in pairs})
            size = max(ask["out"].get("count", 0) for ask, _ in pairs)
            parts.append(Verdict(enough, f"{_short(call)} code {'/'.join(codes)}, size {size}"))
    if not parts:
        raise Skip("no call had anything to return")
    return every(parts)


def short_buffer(run: Evidence) -> Verdict:
    """A buffer too short for all the processes is refused, not filled in part or overrun."""
    refused = [
        short["code"] == r.INSUFFICIENT_SIZE
        for _, short, whole in run.batches("sizing")
        if short["call"] != r.SAMPLES and len(believable(whole)) > 1
    ]
    return most(refused, "calls were refused", share=0.8)


def list_layout(run: Evidence) -> Verdict:
    """The _v2 process list has 24-byte entries."""
    run.need(r.COMPUTE_V2)
    fits = [
        (reply["out"]["count"] - 1) * PROCESS_INFO_BYTES
        < reply["out"]["bytes_written"]
        <= reply["out"]["count"] * PROCESS_INFO_BYTES
        for reply in run.replies(r.COMPUTE_V2)
        if entries(reply)
    ]
    return most(fits, "replies fill just that much", share=1)


def memory_versions(run: Evidence) -> Verdict:
    """Used memory in v1 is v2's used plus reserved."""
    run.need(r.MEMORY_V1, r.MEMORY_V2)
    agree = [
        abs(v1["out"]["used"] - v2["out"]["used"] - v2["out"]["reserved"]) <= MIB
        for v2, v1, again in run.batches("memory")
        if v2["code"] == v1["code"] == r.SUCCESS and v2["out"] == again["out"]
    ]
    return most(agree, "readings agree")


def _naming(workloads: list[Record], kind: str) -> str:
    pids = [workload[kind] for workload in workloads]
    if None in pids:
        return "unknown"
    if len(set(pids)) < len(pids):
        return "identical"
    return "our own" if pids == [workload["pid"] for workload in workloads] else "another namespace's"


def pid_behaviour(run: Evidence) -> Verdict:
    """Pids are the caller's own: in lists from driver 545, in samples from 570, and on the host always."""
    run.phase("start")
    major = int(run.card["driver_version"].split(".")[0])
    nested, workloads = run.machine["nested_pid_namespace"], run.notes("workload")
    parts, unknown = [], False
    for kind, call, label, since in (
        ("listed_pid", r.COMPUTE_V2, "lists", 545),
        ("sampled_pid", r.PROCESS_UTILIZATION, "samples", 570),
    ):
        if {reply["code"] for reply in run.replies(call)} <= DECLINED.keys():
            continue
        naming = _naming(workloads, kind)
        translated = major >= since or not nested
        unknown |= naming == "unknown" and not translated
        expected = naming == "our own" or (naming == "another namespace's" and not translated)
        parts.append(Verdict(expected, f"{label} give {naming} pids"))
    if not parts:
        raise Skip("the driver shows no processes here")
    verdict = every(parts)
    plain = "; ".join(part.detail for part in parts)
    if not verdict.passed and run.machine["sandbox"]:
        raise Skip(f"{run.machine['sandbox']} stands between us and the driver: {plain}")
    if unknown and run.neighbours("idle") > QUIET_PERCENT:
        raise Skip(f"on a busy card, pids of another namespace can't be matched: {plain}")
    place = "in a PID namespace" if nested else "on the host"
    return Verdict(verdict.passed, f"driver {major}, {place}: {verdict.detail}")


def call_costs(run: Evidence) -> Verdict:
    """The calls of one poll take under 100 ms."""
    wall, cpu = {}, 0.0
    for call in POLL_CALLS:
        answered = [reply for reply in run.replies(call) if reply["code"] in (r.SUCCESS, r.NOT_FOUND)]
        if answered:
            wall[_short(call)] = median(reply["wall_us"] for reply in answered) / 1000
            cpu += median(reply["cpu_us"] for reply in answered) / 1000
    if not wall:
        raise Missing("none of a poll's calls succeeded")
    total, dearest = sum(wall.values()), max(wall, key=lambda call: wall[call])
    detail = f"{total:.1f} ms, {cpu:.1f} ms of CPU; the dearest is {dearest}, {wall[dearest]:.1f} ms"
    return Verdict(total < POLL_BUDGET_MS, detail)


def energy_counter(run: Evidence) -> Verdict:
    """The energy counter is in millijoules, never falls, and follows the power."""
    run.need(r.ENERGY, r.POWER)
    counter, power = run.outputs(r.ENERGY, "value"), run.outputs(r.POWER, "value")
    drawn = sum((t1 - t0) * (p0 + p1) / 2 for (t0, p0), (t1, p1) in zip(power, power[1:]))
    by_power = drawn / (power[-1][0] - power[0][0]) / 1000
    by_counter = (counter[-1][1] - counter[0][1]) / (counter[-1][0] - counter[0][0]) / 1000
    # The power is only glimpsed once a poll.
    tolerance = 0.1 * by_power + 2 * stdev(value / 1000 for _, value in power) / math.sqrt(len(power))
    falls = sum(later < earlier for (_, earlier), (_, later) in zip(counter, counter[1:]))
    return every([near("mean", by_counter, by_power, tolerance, "W"), Verdict(not falls, f"{falls} falls")])


CHECKS = (
    calls_answer,
    sizing,
    short_buffer,
    list_layout,
    memory_versions,
    pid_behaviour,
    call_costs,
    energy_counter,
)
