"""The cards' figures against `nvidia-smi -q` on real ones, from $SUBMETER_PEER_DATA/nvidia-smi."""

import os
import re
from pathlib import Path

import pytest

from tests.sim.rig import MIB, eventually

PEER_DATA = os.environ.get("SUBMETER_PEER_DATA")
pytestmark = pytest.mark.skipif(not PEER_DATA, reason="SUBMETER_PEER_DATA is not set")

CAPTURES = {"h100": "h100-80gb-hbm3", "h200": "h200", "l40s": "l40s", "rtx4080": "geforce-rtx-4080-super"}


def report(capture, state):
    [path] = Path(PEER_DATA, "nvidia-smi").glob(capture + "__*.txt")
    return path.read_text().split(f"# {state} :: query (-q)")[1].split(f"# {state} :: query-gpu")[0]


def field(text, name, after=""):
    return re.search(rf"^ *{name} +: (.*)$", text[text.index(after) :], re.MULTILINE)[1]


def number(text, name, after=""):
    return float(field(text, name, after).split()[0])


@pytest.mark.parametrize("state", ["idle", "load"])
@pytest.mark.parametrize("model", CAPTURES)
def test_identity_and_memory_with_the_captured_processes(rig, model, state):
    real = report(CAPTURES[model], state)
    rows = re.findall(r"Process ID +: (\d+)\s+Type +: (\S+).*?Used GPU Memory +: (\d+)", real, re.DOTALL)
    processes = [
        {"pid": int(pid), "memory_mib": int(mib), "kinds": ["compute" if kind == "C" else "graphics"]}
        for pid, kind, mib in rows
    ]
    rig.init({"model": model}, processes=processes)
    nvml = rig.nvml()
    assert nvml.text("nvmlDeviceGetName", 0)[1] == field(real, "Product Name")
    ids = [int(field(real, name), 16) for name in ("Device Id", "Sub System Id")]
    assert nvml.read("nvmlDeviceGetPciInfo_v3", 0, "28xII")[1:] == ids
    assert nvml.read("nvmlDeviceGetEnforcedPowerLimit", 0)[1] / 1000 == number(real, "Current Power Limit")
    assert nvml.read("nvmlDeviceGetBAR1MemoryInfo", 0, "Q")[1] / MIB == number(real, "Total", "BAR1 Memory")
    memory = nvml.memory(0)
    for name in ("Total", "Reserved", "Used"):
        assert memory[name.lower()] == number(real, name, "FB Memory Usage")
    # nvidia-smi rounds each figure on its own.
    assert memory["free"] == pytest.approx(number(real, "Free", "FB Memory Usage"), abs=2)


@pytest.mark.parametrize(
    ("model", "state"),
    [("h100", "idle"), ("h100", "load"), ("h200", "idle"), ("h200", "load"), ("rtx4080", "idle")],
)
def test_power_and_temperature_at_rest_and_flat_out(rig, model, state):
    real = report(CAPTURES[model], state)
    percent = number(real, "GPU", "    Utilization")
    rig.init({"model": model}, processes=[{"pid": 1, "busy_percent": percent}])
    nvml = rig.nvml()
    eventually(lambda: nvml.read("nvmlDeviceGetUtilizationRates", 0)[1] == percent)
    assert nvml.read("nvmlDeviceGetPowerUsage", 0)[1] / 1000 == number(real, "Average Power Draw")
    assert nvml.temperature(0) == number(real, "GPU Current Temp")


def test_mig_instances_have_the_captured_memory(rig):
    real = re.findall(r"Shared FB Memory Usage\s+Total +: (\d+)", report("h100-mig", "idle"))
    rig.init({"mig": [{"uuid": f"MIG-{i}", "slices": slices} for i, slices in enumerate([3, 2, 1, 1])]})
    nvml = rig.nvml()
    assert [nvml.memory(f"MIG-{i}")["total"] for i in range(4)] == [int(mib) for mib in real]
