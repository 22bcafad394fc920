"""What a check can say."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Skip(Exception):
    """This machine can't show it, for the reason given."""


class Missing(Exception):
    """What the check needs should be in the recording, and isn't. It fails."""


class Verdict(NamedTuple):
    passed: bool
    detail: str


def near(label: str, value: float, expected: float, tolerance: float, unit: str) -> Verdict:
    digits = 0 if unit == "MiB" else 1
    detail = f"{label} {value:.{digits}f} vs {expected:.{digits}f} +-{tolerance:.{digits}f} {unit}"
    return Verdict(abs(value - expected) <= tolerance, detail)


def every(verdicts: Iterable[Verdict]) -> Verdict:
    """Passes if all do. Where only some fail, the detail marks them."""
    parts = list(verdicts)
    if not parts:
        raise Missing("there was nothing to compare")
    details = (p.detail if p.passed or len(parts) == 1 else f"WRONG: {p.detail}" for p in parts)
    return Verdict(all(part.passed for part in parts), "; ".join(details))


def most(outcomes: Sequence[bool], what: str, share: float = 0.9) -> Verdict:
    """For what holds of every reading but the odd one that raced with the driver."""
    if len(outcomes) < 3:
        raise Skip(f"only {len(outcomes)} readings could show it")
    return Verdict(sum(outcomes) >= share * len(outcomes), f"{sum(outcomes)} of {len(outcomes)} {what}")
