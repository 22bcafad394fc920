"""One instance of the simulated driver."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from sim.node.build import BUILD, spawn


class Driver:
    def __init__(self, folder: Path) -> None:
        inherited = {k: v for k, v in os.environ.items() if k == "PATH" or k.endswith("SAN_OPTIONS")}
        self.env = {**inherited, "SUBMETER_SIM_DIR": str(folder), "LD_LIBRARY_PATH": str(BUILD / "sim/lib")}

    def simctl(self, *arguments: object, stdin: str = "") -> str:
        command = [str(part) for part in (BUILD / "sim/bin/simctl", *arguments)]
        return subprocess.run(
            command, env=self.env, input=stdin, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def load(self, scenario: dict[str, Any]) -> None:
        self.simctl("init", "-", stdin=json.dumps(scenario))

    def add(self, processes: list[dict[str, Any]]) -> None:
        """Scripted processes: the driver reports them, but nothing runs."""
        self.simctl("add", "-", stdin=json.dumps(processes))

    def status(self) -> Any:
        return json.loads(self.simctl("status"))

    def start_load(self, gpu: int, memory_mib: int, busy_percent: float) -> "subprocess.Popen[bytes]":
        """A real process that holds its memory by the time this returns."""
        flags = ["--gpu", str(gpu), "--memory-mib", str(memory_mib), "--busy", str(busy_percent)]
        process = spawn([BUILD / "sim/bin/gpu-load", *flags], self.env, stdout=subprocess.PIPE)
        assert process.stdout is not None
        with process.stdout:
            if process.stdout.readline().strip() != b"ready":
                raise RuntimeError(f"gpu-load ended with status {process.wait()}")
        return process
