"""Starting Towpath's own processes by forking one that has already imported it.

Imports are nearly all of the four seconds that a worker takes to start, and of the one that a command takes. A fork is
still a real process, with its own variables, files and exit code, and `kill -9` ends it like any other.
"""

import ctypes
import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

_CONTEXT = multiprocessing.get_context("forkserver")
_PADDING = "x" * 30_000
_ONE_AT_A_TIME = threading.Lock()


def can_fork(environment):
    """PYTHONPATH selects another release of Towpath, which has to be imported."""
    return sys.platform == "linux" and "PYTHONPATH" not in environment


def warm_up():
    """Start the process that is forked, so that it imports while the servers start."""
    # The padding is room for a child's own command line and variables; see `_show_in_proc`.
    _CONTEXT.set_forkserver_preload(["tests.support.preloaded", _PADDING[:2000]])
    with mock.patch.dict(os.environ, PADDING=_PADDING, PYTHONPATH=str(Path(__file__).parents[2])):
        multiprocessing.forkserver.ensure_running()


def fork(module, arguments, environment, *, stdout, stderr, stdin=os.devnull, cwd="/"):
    """Do what `python -m module` would. The streams are given as paths."""
    streams = (str(stdin), str(stdout), str(stderr))
    given = (module, [*map(str, arguments)], dict(environment), streams, str(cwd))
    process = _CONTEXT.Process(target=_become, args=given, daemon=True)
    with _ONE_AT_A_TIME:
        warm_up()
        process.start()
    return process


def run(module, arguments, env, input="", cwd=None, timeout=None):
    """Do what `subprocess.run` would, with the output captured."""
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
        stdin.write_text(input)
        process = fork(
            module, arguments, env, stdin=stdin, stdout=stdout, stderr=stderr, cwd=cwd or Path.cwd()
        )
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        output = (path.read_text(errors="surrogateescape") for path in (stdout, stderr))
        return subprocess.CompletedProcess(arguments, process.exitcode, *output)


def _become(module, arguments, environment, streams, cwd):
    _show_in_proc([sys.executable, "-m", module, *arguments], environment)
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    for number, path in enumerate(streams):
        opened = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY)
        os.dup2(opened, number)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__")


def _show_in_proc(argv, environment):
    """Overwrite what /proc shows of this process, because `towpath up` reads a worker's settings there."""
    fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    argv_start, argv_end, variables_start, variables_end = map(int, fields[45:49])
    variables = [f"{name}={value}" for name, value in environment.items()]
    for start, end, words in ((argv_start, argv_end, argv), (variables_start, variables_end, variables)):
        room = end - start
        ctypes.memmove(start, os.fsencode("\0".join(words))[: room - 1].ljust(room, b"\0"), room)
