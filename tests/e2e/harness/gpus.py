"""The simulated cards, the loads that run on them, and what the driver itself says they used."""

import fcntl
import json
import math
import os
import signal
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from e2e.harness import kube

SAMPLES_PER_SECOND = 6  # the real driver's rate, and the simulator's default
STANDARD_ERRORS = 4  # a correct reading falls outside once in 16,000


@dataclass(frozen=True)
class Card:
    index: int
    uuid: str
    resource: str

    @property
    def labels(self):
        return {"gpu": str(self.index), "uuid": self.uuid}


MAIN = Card(0, "GPU-0e2e0000-1111-4222-8333-000000000000", "nvidia.com/gpu")
SPARE = Card(1, "GPU-0e2e0000-1111-4222-8333-000000000001", "nvidia.com/gpu.shared")
CARDS = [MAIN, SPARE]


@dataclass(frozen=True)
class Load:
    namespace: str
    pod: str
    container: str
    card: Card
    percent: int
    memory_mib: int = 256

    def __str__(self):
        return f"{self.namespace}/{self.pod}/{self.container}"

    @property
    def labels(self):
        return self.card.labels | {"namespace": self.namespace, "pod": self.pod, "container": self.container}

    @property
    def command(self):
        return ["gpu-load", "--busy", str(self.percent), "--memory-mib", str(self.memory_mib)]

    def as_container(self, *options, request=True):
        """With `request`, the card comes from the device plugin; without, from the pod's own variable."""
        environment = [{"name": "LOAD", "value": str(self)}]
        if not request:
            environment.append({"name": "NVIDIA_VISIBLE_DEVICES", "value": self.card.uuid})
        resources = {"limits": {self.card.resource: 1}} if request else {}
        return kube.container(self.container, *self.command, *options, env=environment, resources=resources)

    def as_pod(self, *options, request=True):
        return kube.pod(self.namespace, self.pod, self.as_container(*options, request=request))

    def as_holder(self):
        """A pod that holds a replica and never opens the card."""
        shell = kube.container(self.container, "sleep", "inf", resources={"limits": {self.card.resource: 1}})
        return kube.pod(self.namespace, self.pod, shell)


def load_driver(folder):
    scenario = folder / "scenario.json"
    scenario.write_text(json.dumps({"gpus": [{"model": "h100", "uuid": card.uuid} for card in CARDS]}))
    kube.run("simctl", "init", scenario)


def driver_view():
    """Each live process's row of `simctl status`, by the name of its Load."""
    rows = {}
    for gpu in json.loads(kube.run("simctl", "status"))["gpus"]:
        for process in gpu["processes"]:
            try:
                environment = Path(f"/proc/{process['pid']}/environ").read_text().split("\0")
            except OSError:
                continue  # it has just ended
            rows |= {entry[5:]: process for entry in environment if entry.startswith("LOAD=")}
    return rows


@contextmanager
def paused(loads):
    driver = driver_view()
    pids = [driver[str(load)]["pid"] for load in loads]

    def all_have_stopped():
        return all("(stopped)" in Path(f"/proc/{pid}/status").read_text() for pid in pids)

    try:
        # A process that was stopped while it held the driver's lock would hang every other.
        with open("/run/submeter-sim/lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            kube.eventually("the loads to stop", all_have_stopped)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def sampling_error(percent, seconds):
    """How far, in points, the ring's mean over `seconds` may be from a true share of `percent`.

    A sample credits a process with between 0 and 1, so with mean p its variance is at most p(1 - p).
    """
    share = percent / 100
    return 100 * STANDARD_ERRORS * math.sqrt(share * (1 - share) / (SAMPLES_PER_SECOND * seconds))
