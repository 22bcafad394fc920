"""Picks the card to check, and describes it and the machine."""

from __future__ import annotations

import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..recording import Record
from .children import Child, ChildError
from .driver import Driver

INITIAL_PID_NAMESPACE = 0xEFFFFFFC  # its inode, fixed in the kernel


class NoCard(Exception):
    """There is nothing to check."""


@dataclass(frozen=True)
class Card:
    index: int
    uuid: str
    name: str | None
    driver_version: str | None
    compute_mode: int | None
    mig: bool
    instance: int | None  # under MIG, the one that the workloads use
    cuda_device: str  # for CUDA_VISIBLE_DEVICES

    @property
    def device(self) -> dict[str, int]:
        """Where the workloads' processes are listed."""
        return {"gpu": self.index} if self.instance is None else {"gpu": self.index, "mig": self.instance}


def describe_machine() -> Record:
    system = platform.uname()
    try:
        nested = Path("/proc/self/ns/pid").stat().st_ino != INITIAL_PID_NAMESPACE
    except OSError:
        nested = True
    # These kernels stand between a process and the driver. gVisor gives one made-up release and date.
    gvisor = "gvisor" in system.release.lower() or (system.release == "4.4.0" and "2016" in system.version)
    return {
        "kernel": system.release,
        "libc": " ".join(platform.libc_ver()),
        "python": platform.python_version(),
        "nested_pid_namespace": nested,
        "sandbox": "gVisor" if gvisor else "WSL" if "microsoft" in system.release.lower() else None,
    }


def _first_cuda_uuid(log: IO[bytes]) -> str:
    child = Child("the CUDA probe", "workload", log)
    try:
        return str(child.ask(20, action="identify")["uuid"])
    except ChildError:
        return ""  # the workloads will fail too, and say why
    finally:
        child.close()


def _instances(driver: Driver, index: int) -> dict[str, int]:
    slots = range(driver.value("nvmlDeviceGetMaxMigDeviceCount", gpu=index) or 0)
    uuids = {slot: driver.value("nvmlDeviceGetUUID", gpu=index, mig=slot) for slot in slots}
    return {uuid: slot for slot, uuid in uuids.items() if uuid}


def choose(driver: Driver, wanted: str | None, log: IO[bytes]) -> Card:
    """`wanted` is NVML's index or a UUID. Without it, CUDA's first device: CUDA_VISIBLE_DEVICES decides."""
    count = driver.value("nvmlDeviceGetCount_v2") or 0
    cards = {i: uuid for i in range(count) if (uuid := driver.value("nvmlDeviceGetUUID", gpu=i))}
    if not cards:
        raise NoCard(f"NVML counts {count} GPUs and can read none")
    mig = {i: _instances(driver, i) for i in cards if driver.value("nvmlDeviceGetMigMode", gpu=i) == 1}
    names = {i: [str(i), uuid, *mig.get(i, ())] for i, uuid in cards.items()}

    if wanted is None:
        first = _first_cuda_uuid(log)
        guesses = [os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[0], f"GPU-{first}", f"MIG-{first}"]
        known = [
            guess for guess in guesses if not guess.isdigit() and any(guess in n for n in names.values())
        ]
        if not known and len(cards) > 1:
            raise NoCard("can't tell which GPU CUDA would use; name one with --gpu")
        wanted = known[0] if known else str(min(cards))
    index = next((i for i in cards if wanted in names[i]), None)
    if index is None:
        raise NoCard(f"no GPU is called {wanted}; there are " + ", ".join(f"{i} ({cards[i]})" for i in cards))

    instances = mig.get(index, {})
    cuda_device = wanted if wanted in instances else next(iter(instances), cards[index])
    for name in ("nvmlDeviceGetMinorNumber", "nvmlDeviceGetEnforcedPowerLimit"):
        driver.call(name, gpu=index)
    return Card(
        index=index,
        uuid=cards[index],
        name=driver.value("nvmlDeviceGetName", gpu=index),
        driver_version=driver.value("nvmlSystemGetDriverVersion"),
        compute_mode=driver.value("nvmlDeviceGetComputeMode", gpu=index),
        mig=index in mig,
        instance=instances.get(cuda_device),
        cuda_device=cuda_device,
    )
