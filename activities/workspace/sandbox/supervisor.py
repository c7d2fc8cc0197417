"""Stands in for the sandbox's process 1 where there is no sandbox: `supervisor.py COMMAND FILE_MB [FD]...`.

It takes orders and reports as `job.py` says, and kills every descendant once its own stdin closes.
"""

import contextlib
import ctypes
import glob
import os
import resource
import signal
import subprocess
import sys
import threading

_SET_CHILD_SUBREAPER = 36
_SIGNALS = {b"F": signal.SIGSTOP, b"T": signal.SIGCONT, b"A": 0}


def _descendants() -> list[int]:
    parents = {}
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            state, parent = file.read().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[int(path.split("/")[2])] = int(parent)
    found = [os.getpid()]
    for ancestor in found:
        found += [pid for pid, its_parent in parents.items() if its_parent == ancestor]
    return found[1:]


def _signal_all(group: int, number: int) -> bool:
    """Whatever left the command's group is still our descendant, on Linux."""
    reached = False
    for pid in (-group, *_descendants()):
        with contextlib.suppress(OSError):
            os.kill(pid, number)
            reached = reached or pid > 0 or sys.platform != "linux"
    return reached


def _report(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"towpath {text}\n".encode())


def main(command: str, file_mb: int, *passed: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_mb << 20, file_mb << 20))
    shell = subprocess.Popen(
        ["bash", "-c", command], stdin=subprocess.DEVNULL, stderr=1, start_new_session=True, pass_fds=passed
    )
    _report("started")

    def await_exit() -> None:
        code = shell.wait()
        _report(f"exit {code if code >= 0 else 128 - code}")

    threading.Thread(target=await_exit, daemon=True).start()
    while order := os.read(0, 1):
        _report(f"answer {0 if _signal_all(shell.pid, _SIGNALS[order]) else 1}")
    while _signal_all(shell.pid, signal.SIGKILL) and _descendants():
        pass


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
