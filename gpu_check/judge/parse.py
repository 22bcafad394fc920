"""Reads the text that the exporter and nvidia-smi printed."""

from __future__ import annotations

import re
from collections import defaultdict

from ..recording import CONTAINER, NAMESPACE
from .verdict import Missing

Labels = frozenset[tuple[str, str]]


class Metrics:
    """One scrape, without the series of other cards."""

    def __init__(self, text: str, uuid: str) -> None:
        self.series: dict[tuple[str, Labels], float] = {}
        for line in text.splitlines():
            if not line or line.startswith("#"):
                continue
            parts = re.fullmatch(r"(\w+)(?:\{(.*)\})? (\S+)", line)
            if not parts:
                raise Missing(f"/metrics has a malformed line: {line}")
            labels = dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', parts[2] or ""))
            if labels.get("uuid", uuid) == uuid:
                key = (parts[1], frozenset(labels.items()))
                if key in self.series:
                    raise Missing(f"/metrics has this series twice: {line}")
                self.series[key] = float(parts[3])

    def all(self, name: str, **labels: str) -> list[float]:
        if "pod" in labels:
            labels = {**labels, "namespace": NAMESPACE, "container": CONTAINER}
        wanted = frozenset(labels.items())
        return [value for (family, have), value in self.series.items() if family == name and wanted <= have]

    def one(self, name: str, **labels: str) -> float:
        values = self.all(name, **labels)
        if len(values) != 1:
            raise Missing(f"the exporter gave {len(values)} series of {name}{labels or ''}")
        return values[0]


def csv_rows(text: str) -> list[list[str]]:
    return [[cell.strip() for cell in line.split(",")] for line in text.splitlines() if line.strip()]


def numeric_rows(text: str) -> list[list[int]]:
    """Leaves out warnings, and rows with a cell such as [N/A]."""
    return [[*map(int, row)] for row in csv_rows(text) if all(cell.isdigit() for cell in row)]


def pmon(text: str) -> dict[int, list[int]]:
    """Each pid's SM readings. A dash is a reading of 0."""
    readings = defaultdict(list)
    columns: list[str] = []
    for line in text.splitlines():
        cells = line.lstrip("#").split()
        if "pid" in cells and "sm" in cells:
            columns = cells
        row = dict(zip(columns, cells))
        if row.get("pid", "").isdigit():
            readings[int(row["pid"])].append(int(row["sm"]) if row.get("sm", "").isdigit() else 0)
    return dict(readings)
