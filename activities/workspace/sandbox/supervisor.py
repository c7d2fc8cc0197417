"""Stands in for the sandbox's process 1 where there is no sandbox: `supervisor.py COMMAND STATUS_FD [FD]...`.

It runs the command, reports its exit code, and kills every descendant once its own stdin closes.
"""

import contextlib
import ctypes
import glob
import os
import signal
import subprocess
import sys
import threading

_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    children = []
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError), open(path, "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(path.split("/")[2]))
    return children


def main(command: str, status: int, *passed: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    shell = subprocess.Popen(
        ["bash", "-c", command], stdin=subprocess.DEVNULL, start_new_session=True, pass_fds=passed
    )

    def report() -> None:
        code = shell.wait()
        with contextlib.suppress(OSError):
            os.write(status, b"%d\n" % (code if code >= 0 else 128 - code))

    threading.Thread(target=report, daemon=True).start()
    sys.stdin.buffer.read()
    with contextlib.suppress(OSError):
        os.killpg(shell.pid, signal.SIGKILL)
    # Whatever left the group became our child when its parent died.
    while children := _children():
        for child in children:
            with contextlib.suppress(OSError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
