"""The stack's processes. One is known by its id and its start time, so a reused id is never signalled."""

import contextlib
import json
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from towpath.contracts.errors import Unavailable
from towpath.contracts.text import preview

_LONGEST_LOG = 50 * 2**20


def _born(process: psutil.Process) -> str:
    """Give the kernel's own figure. psutil's moves when the clock is set."""
    with contextlib.suppress(OSError):
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[19]
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {ticks}"
    asking = ["/bin/ps", "-o", "lstart=", "-p", str(process.pid)]
    return subprocess.run(asking, env={"TZ": "UTC"}, capture_output=True, text=True).stdout.strip()


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


class Parts:
    def __init__(self, home: Path) -> None:
        self.folder = home / "stack"
        self._children: list[subprocess.Popen[bytes]] = []

    def wanted(self, part: str) -> bool:
        """Whether it was started and has not been stopped on purpose."""
        return (self.folder / f"{part}.pid").exists()

    def process(self, part: str) -> psutil.Process | None:
        for child in self._children:
            child.poll()
        try:
            noted = json.loads((self.folder / f"{part}.pid").read_text())
            process = psutil.Process(noted["pid"])
            if _born(process) == noted["born"] and is_alive(process):
                return process
            return None
        except (OSError, ValueError, psutil.Error):
            return None

    def listening(self, part: str) -> frozenset[int]:
        with contextlib.suppress(psutil.Error):
            process = self.process(part)
            if process:
                return frozenset(
                    one.laddr.port
                    for one in process.net_connections("tcp")
                    if one.status == psutil.CONN_LISTEN
                )
        return frozenset()

    def start(
        self, part: str, argv: Sequence[str | Path], environment: Mapping[str, str], **options: Any
    ) -> None:
        log = self.folder / f"{part}.log"
        if log.exists() and log.stat().st_size > _LONGEST_LOG:
            log.replace(log.with_suffix(".log.old"))
        with log.open("ab") as out:
            child = subprocess.Popen(
                argv,
                env=environment,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                start_new_session=True,
                **options,
            )
        self._children.append(child)
        self.note(part, child.pid)

    def note(self, part: str, pid: int) -> None:
        """Record which process the part is. Its time of birth tells it from a later one with the same id."""
        draft = self.folder / f"{part}.draft"
        draft.write_text(json.dumps({"pid": pid, "born": _born(psutil.Process(pid))}))
        draft.replace(self.folder / f"{part}.pid")

    def await_ready(self, part: str, ready: Callable[[], object], seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        while self.process(part) and time.monotonic() < deadline:
            if ready():
                return
            time.sleep(0.05)
        log = self.folder / f"{part}.log"
        last = log.read_bytes()[-2000:].decode(errors="replace").strip().rpartition("\n")[2]
        raise Unavailable(f"the embedded {part} did not start ({preview(last, 300)}); see {log}")

    def stop(self, part: str, how: signal.Signals = signal.SIGTERM, seconds: float = 20) -> bool:
        process = self.process(part)
        for number, patience in ((how, seconds), (signal.SIGKILL, 10)) if process else ():
            assert process
            deadline = time.monotonic() + patience
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
                process.resume()
            while self.process(part) and time.monotonic() < deadline:
                time.sleep(0.02)
        (self.folder / f"{part}.pid").unlink(missing_ok=True)
        return process is not None
