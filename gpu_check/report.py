"""The verdicts as a table and as JSON."""

from __future__ import annotations

from .judge import Result
from .judge.evidence import Evidence
from .recording import FORMAT, Record

STATUSES = ("pass", "fail", "skip")


def _without_bookkeeping(note: Record) -> Record:
    return {key: value for key, value in note.items() if key not in ("kind", "phase", "format")}


def summarise(run: Evidence, results: list[Result]) -> Record:
    return {
        "format": FORMAT,
        "machine": _without_bookkeeping(run.machine),
        "card": next(map(_without_bookkeeping, run.notes("card")), None),
        "seconds": round((run.all_notes[-1]["time_us"] - run.machine["time_us"]) / 1e6, 1),
        "counts": {status: sum(result.status == status for result in results) for status in STATUSES},
        "results": [result._asdict() for result in results],
    }


def table(report: Record) -> str:
    """One line to a check. A failure is followed by the claim that it breaks."""
    card, results = report["card"], report["results"]
    lines = [f"{card['name']} ({card['uuid']}), driver {card['driver_version']}"] if card else []
    width = max(len(result["check"]) for result in results)
    group = None
    for result in results:
        if result["group"] != group:
            group = result["group"]
            lines += ["", group]
        lines.append(f"  {result['status'].upper()}  {result['check']:{width}}  {result['detail']}")
        if result["status"] == "fail":
            lines.append(f"        {'':{width}}  expected: {result['claim']}")
    counts = "{pass} passed, {fail} failed, {skip} skipped".format_map(report["counts"])
    return "\n".join([*lines, "", f"{counts} in {report['seconds']:.0f} s"])
