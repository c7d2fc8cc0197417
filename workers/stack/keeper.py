"""Restarts any part of the embedded stack that dies, so that a run needs nobody awake."""

import os
import time

import structlog

from towpath.contracts.errors import TowpathError
from towpath.workers.logs import configure_logging
from towpath.workers.settings import load_settings
from towpath.workers.stack.control import Stack

log = structlog.get_logger()

_PARTS = ("worker", "temporal", "relay", "postgres")


def keep(stack: Stack) -> None:
    parts = stack.parts
    known = [parts.process(part) for part in _PARTS]
    while parts.folder.exists():
        now = [parts.process(part) for part in _PARTS]
        known = [new or old for new, old in zip(now, known, strict=True)]
        dead = [
            part for part, process in zip(_PARTS, now, strict=True) if process is None and parts.wanted(part)
        ]
        if dead:
            try:
                with stack.lock:
                    log.warning("restarting", parts=dead)
                    stack.repair()
            except (TowpathError, OSError) as error:
                log.error("restart failed", reason=str(error))
                time.sleep(5)
        time.sleep(0.5)
    # The home was deleted, and with it every other means of finding these.
    for process in known:
        if process and process.is_running():
            process.kill()


if __name__ == "__main__":
    configure_logging()
    keep(Stack(load_settings(), os.environ))
