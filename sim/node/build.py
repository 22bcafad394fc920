"""Where the built programs are, and how to start one so that it cannot outlive us."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Optional, Union

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SUBMETER_BUILD", ROOT / "build")).resolve()
SUBMETER = BUILD / "bin/submeter"

Command = Sequence[Union[str, Path]]


def spawn(
    command: Command,
    env: Optional[Mapping[str, str]] = None,
    stdout: Optional[int] = None,
    stderr: Optional[IO[bytes]] = None,
) -> "subprocess.Popen[bytes]":
    """The child is killed when the calling thread ends, even if that is by SIGKILL."""
    return subprocess.Popen(
        ["setpriv", "--pdeathsig", "KILL", *command],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )
