"""Checks of what the exporter assumes about the driver's ring of utilisation samples."""

from __future__ import annotations

from statistics import fmean, median

from .. import recording as r
from ..recording import entries
from .evidence import ALONE, Evidence, Window, believable, shares_of
from .verdict import Missing, Skip, Verdict, every, most, near

HISTORY_POLLS = 5  # so that a few late polls lose nothing
WORKING = (*ALONE, "shared", "contended")


def ring_length(run: Evidence) -> Verdict:
    """The card's ring outlasts five polls."""
    run.need(r.SAMPLES)
    run.phase("start")
    count = max(map(len, run.rings), default=0)
    seconds = count * run.period
    return Verdict(seconds >= HISTORY_POLLS * run.poll_seconds, f"{count} samples, {seconds:.1f} s")


def process_history(run: Evidence) -> Verdict:
    """A process's samples can still be read five polls after it stopped."""
    run.need(r.PROCESS_UTILIZATION)
    run.phase("gap")
    pid = run.note("workload", name=r.PODS[2])["sampled_pid"]
    if pid is None:
        raise Skip("the workload's samples were not found (see pid-behaviour)")
    stopped = run.notes("work", phase="gap")[0]["time_us"]
    ages = [
        ((reply["time_us"] - stopped) / 1e6, pid in shares_of(reply))
        for reply in run.replies(r.PROCESS_UTILIZATION, "history", ["gap"])
    ]
    forgotten = min((age for age, seen in ages if not seen), default=None)
    if forgotten is None:
        return Verdict(True, f"still there after {ages[-1][0]:.1f} s")
    return Verdict(forgotten > HISTORY_POLLS * run.poll_seconds, f"gone after {forgotten:.1f} s")


def sample_period(run: Evidence) -> Verdict:
    """Samples come evenly, at least one to a poll."""
    run.need(r.SAMPLES)
    replies = run.polls(*run.some_phases(*WORKING, "start"))
    stamps = sorted({e["timeStamp"] for reply in replies for e in entries(reply)})
    gaps = [(later - earlier) / 1e6 for earlier, later in zip(stamps, stamps[1:])]
    if len(gaps) < 3:
        raise Missing(f"the card gave {len(stamps)} samples while it worked")
    even = most([abs(gap - run.period) <= 0.2 * run.period for gap in gaps], "gaps are within 20% of it")
    return every([Verdict(run.period <= 1.05 * run.poll_seconds, f"{run.period * 1000:.1f} ms"), even])


def stable_timestamps(run: Evidence) -> Verdict:
    """A sample's timestamp moves by less than 1 ms between calls."""
    run.need(r.SAMPLES)
    readings = [[e["timeStamp"] for e in entries(reply)] for reply in run.replies(r.SAMPLES, "long")]
    drifts = [
        min(abs(stamp - old) for old in earlier)
        for earlier, later in zip(readings, readings[1:])
        for stamp in later
        if earlier and min(earlier) <= stamp <= max(earlier)
    ]
    if not drifts:
        raise Skip("no sample was read twice")
    return Verdict(max(drifts) < r.CURSOR_MARGIN_US, f"at most {max(drifts)} us in {len(drifts)} readings")


def unix_clock(run: Evidence) -> Verdict:
    """Timestamps are Unix microseconds."""
    run.need(r.PROCESS_UTILIZATION)
    phases = run.some_phases(*WORKING, "start")
    parts = []
    for label, call in (("card", r.SAMPLES), ("process", r.PROCESS_UTILIZATION)):
        replies = (reply for reply in run.replies(call, phases=phases) if believable(reply))
        ages = [(x["time_us"] - max(e["timeStamp"] for e in believable(x))) / 1e6 for x in replies]
        if ages:
            fresh = -run.period / 2 <= median(ages) <= run.period + run.poll_seconds
            parts.append(Verdict(fresh, f"the newest {label} sample is typically {median(ages):.3f} s old"))
    return every(parts)


def cursor(run: Evidence) -> Verdict:
    """Both calls give only what is newer than the cursor."""
    run.need(r.PROCESS_UTILIZATION)
    replies = run.replies(r.SAMPLES) + run.replies(r.PROCESS_UTILIZATION)
    newer = [
        e["timeStamp"] > x["args"]["cursor"] for x in replies if x["args"]["cursor"] for e in believable(x)
    ]
    return most(newer, "entries are newer", share=1)


def sane_samples(run: Evidence) -> Verdict:
    """No sample is garbage."""
    run.need(r.PROCESS_UTILIZATION)
    sane = [e["smUtil"] <= 100 for x in run.replies(r.PROCESS_UTILIZATION) for e in entries(x)]
    for reply in run.replies(r.SAMPLES):
        unsigned_int = reply["out"].get("sampleValType") == 1
        sane += [unsigned_int and entry["sampleValue"] <= 100 for entry in entries(reply)]
    return most(sane, "entries are in range", share=1)


def one_ring(run: Evidence) -> Verdict:
    """Each process's entry carries the timestamp of one of the card's samples."""
    found = [
        any(abs(entry["timeStamp"] - stamp) < r.CURSOR_MARGIN_US for stamp in window.stamps)
        for window in run.windows()
        for entry in window.entries
    ]
    return most(found, "entries do", share=0.98)


def one_pid_per_sample(run: Evidence) -> Verdict:
    """A sample names one pid, even when several worked during it."""
    windows = run.windows("single")
    run.pids("sampled_pid")
    phases = run.some_phases("contended", "shared")
    singles = [w for w in windows if w.phase in phases and len(w.values) == 1 and w.values[0]]
    return most([len(window.shares) <= 1 for window in singles], "samples do", share=0.98)


def _agree(windows: list[Window], what: str) -> Verdict:
    """Each pid's figure may be off by a point, and the card's samples by half of one."""
    verdict = most([abs(w.error) <= len(w.shares) + 0.5 for w in windows], what)
    return Verdict(
        verdict.passed, f"{verdict.detail}, {fmean(w.error for w in windows):+.2f} points on average"
    )


def _lone(run: Evidence) -> list[Window]:
    """Windows of several samples with one pid in them."""
    return [window for window in run.windows() if len(window.values) > 1 and len(window.shares) == 1]


def window_average(run: Evidence) -> Verdict:
    """smUtil is the mean of the samples newer than the cursor."""
    return _agree([window for window in _lone(run) if all(window.values)], "windows agree")


def idle_gaps(run: Evidence) -> Verdict:
    """Idle samples count towards that mean."""
    telling = [w for w in _lone(run) if any(w.values) and fmean(filter(None, w.values)) - fmean(w.values) > 5]
    return _agree(telling, "windows with idle samples agree")


def rounding(run: Evidence) -> Verdict:
    """The mean is rounded to a whole percent, and loses no more."""
    errors = [window.error for window in _lone(run) if sum(window.values) % len(window.values)]
    verdict = most([abs(error) < 1 for error in errors], "windows are within a point")
    kind = "down" if max(errors) <= 0 else "to the nearest" if max(map(abs, errors)) <= 0.5 else "irregularly"
    return Verdict(verdict.passed, f"{verdict.detail}; it rounds {kind} ({fmean(errors):+.2f})")


def shares_add_up(run: Evidence) -> Verdict:
    """The processes' figures add up to the card's."""
    windows = run.windows()
    phases = run.some_phases(*WORKING)
    return _agree([w for w in windows if w.phase in phases and any(w.values)], "windows agree")


def idle_sampling(run: Evidence) -> Verdict:
    """An idle card keeps taking samples, with or without a context on it."""
    run.need(r.SAMPLES)
    parts = []
    for phase, label in (("idle", "before any context"), ("exporter", "with idle contexts")):
        run.need_quiet(phase)
        polls = run.polls(phase)
        # The first poll also gathers what came before the phase.
        count = sum(len(entries(poll)) for poll in polls[1:])
        expected = (polls[-1]["time_us"] - polls[0]["time_us"]) / 1e6 / run.period
        parts.append(Verdict(count >= 0.7 * expected, f"{count} of about {expected:.0f} {label}"))
    return every(parts)


def idle_reply(run: Evidence) -> Verdict:
    """A process that only holds memory is given no utilisation."""
    run.need(r.PROCESS_UTILIZATION)
    pids = run.pids("sampled_pid")
    silent = [
        not shares_of(reply).keys() & {pid for name, pid in pids.items() if phase != f"alone-{name}"}
        for phase in run.some_phases(*ALONE)
        for reply in run.replies(r.PROCESS_UTILIZATION, "clock", [phase])
    ]
    return most(silent, "polls name no idle workload", share=0.95)


def poll_time_cursor(run: Evidence) -> Verdict:
    """With the last poll's time as the cursor, a lone process's figures add up to its timers."""
    run.need(r.PROCESS_UTILIZATION)
    phases = run.some_phases(*ALONE)
    run.need_quiet(*phases)
    seconds = sum(run.work(phase)[0] for phase in phases)
    timers = sum(sum(run.work(phase)[1].values()) for phase in phases)
    sampled = sum(
        sum(shares_of(reply).values()) / 100 * (reply["time_us"] - reply["args"]["cursor"]) / 1e6
        for reply in run.replies(r.PROCESS_UTILIZATION, "clock", phases)
    )
    return near("busy", 100 * sampled / seconds, 100 * timers / seconds, 4 + 5 * timers / seconds, "%")


CHECKS = (
    ring_length,
    process_history,
    sample_period,
    stable_timestamps,
    unix_clock,
    cursor,
    sane_samples,
    one_ring,
    one_pid_per_sample,
    window_average,
    idle_gaps,
    rounding,
    shares_add_up,
    idle_sampling,
    idle_reply,
    poll_time_cursor,
)
