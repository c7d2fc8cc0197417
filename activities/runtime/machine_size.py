"""The memory and the cores that this process may use. In a container, those are less than the machine's."""

import contextlib
import math
import os
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def memory_bytes(cgroup: Path = _CGROUP) -> int:
    limits = [_numbers(cgroup / name) for name in ("memory.max", "memory/memory.limit_in_bytes")]
    return min([int(psutil.virtual_memory().total), *(limit[0] for limit in limits if limit)])


def cores(cgroup: Path = _CGROUP) -> int:
    own = os.cpu_count() or 1
    quota = _numbers(cgroup / "cpu.max")
    return min(own, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else own


def _numbers(file: Path) -> list[int]:
    """A file that is missing, or says `max`, sets no limit."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for word in file.read_text().split()]
    return []
