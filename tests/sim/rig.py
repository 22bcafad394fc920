"""Runs the simulator's programs, and clients of its libraries, against a private state folder."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SIM = Path(os.environ.get("SUBMETER_BUILD", ROOT / "build")).resolve() / "sim"
TOOLS = Path(os.environ.get("SUBMETER_TOOLS") or Path(os.environ.get("TMPDIR") or "/tmp") / "submeter-tools")
MIB = 1 << 20
PATIENCE = 30
CONTAINER = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]

SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION = range(5)
NOT_FOUND, INSUFFICIENT_SIZE, DRIVER_NOT_LOADED, GPU_IS_LOST = 6, 7, 9, 15
VERSION_MISMATCH, ARGUMENT_VERSION_MISMATCH, UNKNOWN = 18, 25, 999


@functools.cache
def foreign() -> list[str]:
    """A command prefix for programs that we didn't build: they must load a sanitizer's runtime first."""
    needed = subprocess.check_output(["ldd", SIM / "lib/libnvidia-ml.so.1"], text=True)
    runtimes = re.findall(r"=> (\S*/lib(?:[at]san|stdc\+\+)\S*)", needed)
    return ["env", "LD_PRELOAD=" + ":".join(runtimes), "ASAN_OPTIONS=detect_leaks=0"] if runtimes else []


@functools.cache
def can_unshare() -> bool:
    return subprocess.run(["env", *CONTAINER, "true"], capture_output=True).returncode == 0


def eventually(read):
    deadline = time.monotonic() + PATIENCE
    while not (value := read()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


class Client:
    """A process that runs probe.py: `client.name(*arguments)` calls that file's function there."""

    def __init__(self, process):
        self.process = process

    def send(self, name, *arguments):
        self.process.stdin.write(json.dumps([name, arguments]) + "\n")
        self.process.stdin.flush()

    def answers_within(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def receive(self):
        assert self.answers_within(PATIENCE), "the call did not return"
        return json.loads(self.process.stdout.readline())

    def __getattr__(self, name):
        def call(*arguments):
            self.send(name, *arguments)
            return self.receive()

        return call


class Rig(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if "VISIBLE_DEVICES" not in name}
        self.env.update(SUBMETER_SIM_DIR=str(folder), LD_LIBRARY_PATH=str(SIM / "lib"))

    def run(self, *command, stdin=None, **env):
        return subprocess.run(
            command, input=stdin, env={**self.env, **env}, capture_output=True, text=True, timeout=PATIENCE
        )

    def try_simctl(self, *arguments, stdin=None):
        return self.run(SIM / "bin/simctl", *map(str, arguments), stdin=stdin)

    def simctl(self, *arguments, stdin=None):
        result = self.try_simctl(*arguments, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def init(self, *gpus, **scenario):
        """By default one card, whose ring turns over in 0.36 s, and calls that take no time."""
        cards = [{"sample_period_us": 5000, **gpu} for gpu in gpus or [{}]]
        self.simctl("init", "-", stdin=json.dumps({"call_cost": 0, "gpus": cards, **scenario}))

    def card(self, index=0):
        return json.loads(self.simctl("status"))["gpus"][index]

    def start(self, *command, **env):
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={**self.env, **env}, text=True
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def load(self, *arguments, **env):
        process = self.start(SIM / "bin/gpu-load", *map(str, arguments), **env)
        assert process.stdout.readline() == "ready\n"
        return process

    def client(self, container=False, **env):
        if container and not can_unshare():
            pytest.skip("this user may not create a PID namespace")
        prefix = (CONTAINER if container else []) + foreign()
        return Client(self.start(*prefix, sys.executable, "-SB", Path(__file__).with_name("probe.py"), **env))

    def nvml(self, container=False):
        client = self.client(container)
        assert client.init() == SUCCESS
        return client

    def cuda(self, container=False, **env):
        client = self.client(container, **env)
        assert client.start_cuda() == SUCCESS
        return client
