"""Checks of the exporter's utilisation figures. All are in percent of the time that the workloads worked."""

from __future__ import annotations

import math
from statistics import fmean, stdev

from .. import recording as r
from ..recording import HOST, PODS
from . import parse
from .evidence import ALONE, Evidence
from .verdict import Skip, Verdict, every, most, near

POD_BUSY = "submeter_container_gpu_busy_seconds_total"
POD_GAUGE = "dcgm_fi_dev_sm_util_per_pod"
CARD_BUSY = "submeter_gpu_busy_seconds_total"
UNATTRIBUTED_BUSY = "submeter_gpu_unattributed_busy_seconds_total"
GAUGE_POLLS = 30
STANDARD_ERRORS = 4


def _timer_tolerance(percent: float) -> float:
    """Events also count launches, and the driver context switches; samples are whole percents."""
    return 3 + 0.05 * percent


def _sampling_tolerance(run: Evidence, percent: float, card_percent: float, seconds: float) -> float:
    """Each sample goes whole to one process, so a share of a shared card is a binomial estimate."""
    return STANDARD_ERRORS * math.sqrt(percent * max(0.0, card_percent - percent) * run.period / seconds)


def _need_pod_figures(run: Evidence) -> dict[str, int]:
    run.need(r.PROCESS_UTILIZATION)
    return run.pids("sampled_pid")


def _timers(run: Evidence, phase: str) -> dict[str, float]:
    seconds, timers = run.work(phase)
    return {name: 100 * gpu_seconds / seconds for name, gpu_seconds in timers.items()}


def _ours(run: Evidence, phase: str, name: str | None = None) -> float:
    """The exporter's figure for a workload, or for the card."""
    if name in PODS:
        seconds = run.rise(phase, POD_BUSY, pod=name or "")
    else:
        seconds = run.rise(phase, UNATTRIBUTED_BUSY if name == HOST else CARD_BUSY)
    return 100 * seconds / run.work(phase)[0]


def alone_vs_timers(run: Evidence) -> Verdict:
    """A pod that runs alone reads what its own GPU timers say."""
    _need_pod_figures(run)
    phases = run.some_phases(*ALONE)
    run.need_quiet(*phases)
    return every(
        near(pod, _ours(run, phase, pod), percent, _timer_tolerance(percent), "%")
        for phase in phases
        for pod, percent in _timers(run, phase).items()
    )


def idle_pods(run: Evidence) -> Verdict:
    """A pod that only holds memory reads 0."""
    _need_pod_figures(run)
    phases = run.some_phases(*ALONE)
    charged = max(_ours(run, phase, pod) for phase in phases for pod in PODS if phase != f"alone-{pod}")
    parts = [near("beside a busy one", charged, 0, 0.5, "%")]
    # The first pod sits out these phases, which together outlast the gauge's window.
    if all(run.notes("phase", phase=phase, status="done") for phase in ("contended", "gap")):
        parts.append(near("its gauge", run.scrape("gap").one(POD_GAUGE, pod=PODS[0]), 0, 0, "%"))
    return every(parts)


def shared_vs_timers(run: Evidence) -> Verdict:
    """Pods that share the card read what their timers say, and a host process is unattributed."""
    _need_pod_figures(run)
    run.need_quiet("shared")
    timers, seconds = _timers(run, "shared"), run.work("shared")[0]
    card = sum(timers.values())
    return every(
        near(name, _ours(run, "shared", name), share, 2 + _sampling_tolerance(run, share, card, seconds), "%")
        for name, share in timers.items()
    )


def shared_vs_samples(run: Evidence) -> Verdict:
    """They read what the driver's samples say, as the check itself adds them up."""
    pids = _need_pod_figures(run)
    windows = [window for window in run.windows("poll") if window.phase == "shared"]
    per_sample = run.period / run.work("shared")[0]
    sampled = {
        pod: per_sample * sum(w.shares.get(pids[pod], 0) * len(w.values) for w in windows) for pod in PODS
    }
    return every(near(pod, _ours(run, "shared", pod), sampled[pod], 2, "%") for pod in PODS)


def shared_vs_pmon(run: Evidence) -> Verdict:
    """They read what nvidia-smi pmon says."""
    _need_pod_figures(run)
    pids = run.pids("listed_pid")
    readings = parse.pmon(run.smi("shared", "pmon")[0])
    if not any(any(readings.get(pids[pod], ())) for pod in PODS):
        raise Skip("nvidia-smi pmon shows no figures for the workloads")
    parts = []
    for pod in PODS:
        ours, theirs = _ours(run, "shared", pod), readings.get(pids[pod], [0])
        # pmon prints a row a second, and may have watched less of the phase than we did.
        watched = max(run.period, min(len(theirs) - 1, run.work("shared")[0]))
        tolerance = 3 + _sampling_tolerance(run, ours, _ours(run, "shared"), watched)
        parts.append(near(pod, ours, fmean(theirs[1:] or theirs), tolerance, "%"))
    return every(parts)


def gauge(run: Evidence) -> Verdict:
    """dcgm_fi_dev_sm_util_per_pod and the card's gauge show the same shares."""
    _need_pod_figures(run)
    run.need_quiet("shared")
    timers, metrics = _timers(run, "shared"), run.scrape("shared", "working")
    card, seconds = sum(timers.values()), GAUGE_POLLS * run.poll_seconds
    tolerances = {pod: 2 + _sampling_tolerance(run, timers[pod], card, seconds) for pod in PODS}
    parts = [near(pod, metrics.one(POD_GAUGE, pod=pod), timers[pod], tolerances[pod], "%") for pod in PODS]
    ratio = metrics.one("submeter_gpu_utilization_ratio")
    return every([*parts, near("card", 100 * ratio, card, _timer_tolerance(card), "%")])


def time_slicing(run: Evidence) -> Verdict:
    """Two pods that each want the whole card get half of it each."""
    _need_pod_figures(run)
    run.need_quiet("contended")
    # Here a workload's timers include the other's slices, so they only bound the sum from below.
    timers, seconds = _timers(run, "contended"), run.work("contended")[0]
    ours = {pod: _ours(run, "contended", pod) for pod in timers}
    both, least = sum(ours.values()), max(timers.values())
    tolerance = 2 + _sampling_tolerance(run, both / 2, both, seconds)
    together = near("together", both, (least + 100) / 2, abs(100 - least) / 2 + 5, "%")
    return every([*(near(pod, ours[pod], both / 2, tolerance, "%") for pod in ours), together])


def exited_pod(run: Evidence) -> Verdict:
    """A pod that exits keeps its busy time, and its memory gauge goes."""
    _need_pod_figures(run)
    run.need_quiet("leave")
    ((pod, percent),) = _timers(run, "leave").items()
    left = run.scrape("leave").all("submeter_container_gpu_memory_used_bytes", pod=pod)
    # The sample in which it exits may name nobody.
    tolerance = _timer_tolerance(percent) + 100 * run.period / run.work("leave")[0]
    busy = near(pod, _ours(run, "leave", pod), percent, tolerance, "%")
    return every([busy, Verdict(not any(left), f"{sum(left) / r.MIB:.0f} MiB left")])


def card_vs_timers(run: Evidence) -> Verdict:
    """The card's busy time is the sum of the workloads' timers."""
    phases = run.some_phases(*ALONE, "shared", "gap")
    run.need_quiet(*phases)
    sums = {phase: sum(_timers(run, phase).values()) for phase in phases}
    return every(
        near(phase, _ours(run, phase), total, _timer_tolerance(total), "%") for phase, total in sums.items()
    )


def card_vs_smi(run: Evidence) -> Verdict:
    """The card's utilisation is what nvidia-smi shows."""
    readings = [row[0] for text in run.smi("shared", "utilization") for row in parse.numeric_rows(text)]
    if len(readings) < 5:
        raise Skip(f"nvidia-smi gave only {len(readings)} readings")
    ours = 100 * run.scrape("shared", "working").one("submeter_gpu_utilization_ratio")
    tolerance = 4 + STANDARD_ERRORS * stdev(readings) / math.sqrt(len(readings))
    return near("card", ours, fmean(readings), tolerance, "%")


def busy_adds_up(run: Evidence) -> Verdict:
    """Busy time: pods + unattributed = the card, in every scrape."""
    if run.card["mig"]:
        raise Skip("under MIG the driver keeps no utilisation samples")
    run.need(r.RATES)
    equal = [
        abs(sum(m.all(POD_BUSY)) + m.one(UNATTRIBUTED_BUSY) - m.one(CARD_BUSY)) < 1e-3 for m in run.scrapes()
    ]
    return most(equal, "scrapes add up", share=1)


def unknown_is_not_zero(run: Evidence) -> Verdict:
    """Where the driver has no figures per process, as under MIG, pods have no utilisation series."""
    if any(reply["code"] in (r.SUCCESS, r.NOT_FOUND) for reply in run.replies(r.PROCESS_UTILIZATION)):
        raise Skip("this card has them")
    return most(
        [not m.all(POD_GAUGE) and not m.all(POD_BUSY) for m in run.scrapes()], "scrapes have none", share=1
    )


CHECKS = (
    alone_vs_timers,
    idle_pods,
    shared_vs_timers,
    shared_vs_samples,
    shared_vs_pmon,
    gauge,
    time_slicing,
    exited_pod,
    card_vs_timers,
    card_vs_smi,
    busy_adds_up,
    unknown_is_not_zero,
)
