"""Asks NVML through a child process, and records every reply."""

from __future__ import annotations

from typing import IO, Any

from ..recording import SUCCESS, Record, Writer, now_us
from .children import Child, ChildError

INIT_TIMEOUT = 30  # without persistence mode, nvmlInit wakes every card
CALL_TIMEOUT = 5


class Driver:
    """A call that hangs or crashes is recorded with code null and not made again; the others carry on."""

    def __init__(self, writer: Writer, log: IO[bytes]) -> None:
        self._writer, self._log = writer, log
        self._child: Child | None = None
        self._broken: dict[str, str] = {}
        self._batch = 0

    def call(self, name: str, probe: str = "", **args: int) -> Record:
        return self.batch(probe, [(name, args)])[0]

    def value(self, name: str, **args: int) -> Any:
        """The one value that the call gives, or None if it fails."""
        reply = self.call(name, "", **args)
        return reply["out"]["value"] if reply["code"] == SUCCESS else None

    def batch(self, probe: str, calls: list[tuple[str, dict[str, int]]]) -> list[Record]:
        """Makes the calls back to back."""
        requests = [{"call": name, "args": args} for name, args in calls]
        if not self._child and "nvmlInit_v2" not in self._broken:
            self.start()
        return self._exchange(probe, requests, CALL_TIMEOUT)

    def start(self) -> str | None:
        """Starts a session. Returns why it couldn't."""
        self._child = Child("the NVML reader", "nvml_calls", self._log)
        (reply,) = self._exchange("", [{"call": "nvmlInit_v2", "args": {}}], INIT_TIMEOUT)
        if reply["code"] == SUCCESS:
            return None
        self.close()
        return self._broken.setdefault("nvmlInit_v2", f"nvmlInit_v2 returned {reply['code']}")

    def close(self, grace: float = 1) -> None:
        if self._child:
            self._child.close(grace)
        self._child = None

    def _exchange(self, probe: str, requests: list[Record], timeout: float) -> list[Record]:
        self._batch += 1
        try:
            if self._child:
                self._child.send(*(request for request in requests if request["call"] not in self._broken))
        except ChildError:
            self.close(0)
        replies = [
            {"probe": probe, "batch": self._batch, **request, **self._answer(request["call"], timeout)}
            for request in requests
        ]
        for reply in replies:
            self._writer.reply(reply)
        return replies

    def _answer(self, name: str, timeout: float) -> Record:
        if self._child and name not in self._broken:
            try:
                return self._child.receive(timeout)
            except ChildError as error:
                self._broken[name] = str(error)
                self.close(0)
        cause = self._broken.get(name, "not made: an earlier call broke the session")
        return {"time_us": now_us(), "wall_us": 0, "cpu_us": 0, "code": None, "out": {}, "error": cause}
