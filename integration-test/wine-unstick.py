"""Kills programs that Wine has left hanging at their exit. It runs beside Wine, in a PID namespace that has nothing else.

Now and then Wine ends a program's other threads while one has a lock of Wine's own, and the last thread then waits for good.
"""

import contextlib
import math
import os
import signal
import sys
import time
from pathlib import Path


def patience(process: Path) -> float:
    """Returns for how many seconds a process may stay as it is now."""
    futex, wait_private, contended, no_limit = "202", "0x80", "0x2", "0x0"
    try:
        name = (process / "comm").read_text()
        calls = [call.read_text().split() for call in process.glob("task/*/syscall")]
    except OSError:  # it has ended
        return math.inf
    living = [call for call in calls if call[:2] != ["-1", "0x0"]]
    if len(living) != 1:
        return math.inf
    if living[0][:1] == [futex] and living[0][2:5] == [wait_private, contended, no_limit]:
        return 1  # no other process can free that lock
    return 8 if name.startswith("afterboot") and living[0] != ["running"] else math.inf  # Go has several threads from its start on


def main() -> None:
    if os.getppid() != 1:
        sys.exit("wine-unstick.py is only for the first process of a PID namespace to start")
    seconds: dict[int, int] = {}
    while True:
        time.sleep(1)
        limits = {int(process.name): patience(process) for process in Path("/proc").glob("[0-9]*")}
        seconds = {pid: seconds.get(pid, 0) + 1 for pid, limit in limits.items() if limit < math.inf}
        for pid in (pid for pid in seconds if seconds[pid] > limits[pid]):
            print(f"Wine has hung at the exit of process {pid}, which is killed", file=sys.stderr)
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


main()
