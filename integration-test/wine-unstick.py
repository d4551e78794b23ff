"""Kills programs that Wine has left hanging at their exit. It runs beside Wine, in a PID namespace that has nothing else.

Now and then Wine ends a program's other threads while one has a lock of Wine's own, and the last thread then waits for good.
"""

import os
import signal
import sys
import time
from pathlib import Path


def is_stuck(process: Path) -> bool:
    """Tells whether the only thread waits, with no time limit, for a lock that no other process can free."""
    futex, wait_private, contended, no_limit = "202", "0x80", "0x2", "0x0"
    try:
        calls = [call.read_text().split() for call in process.glob("task/*/syscall")]
    except OSError:  # it has ended
        return False
    living = [call for call in calls if call[:2] != ["-1", "0x0"]]
    return len(living) == 1 and living[0][:1] == [futex] and living[0][2:5] == [wait_private, contended, no_limit]


def main() -> None:
    if os.getppid() != 1:
        sys.exit("wine-unstick.py is only for the first process of a PID namespace to start")
    suspects: set[int] = set()
    while True:
        time.sleep(1)
        stuck = {int(process.name) for process in Path("/proc").glob("[0-9]*") if is_stuck(process)}
        for pid in stuck & suspects:
            print(f"Wine has hung at the exit of process {pid}, which is killed", file=sys.stderr)
            os.kill(pid, signal.SIGKILL)
        suspects = stuck


main()
