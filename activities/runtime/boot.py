"""Telling one run of the machine from the next. What was not synced to disk is trusted only until a restart."""

import functools
from pathlib import Path

import psutil

from towpath.contracts.base import digest

_KERNELS_OWN = Path("/proc/sys/kernel/random/boot_id")


@functools.cache
def boot_id() -> str:
    return digest(_KERNELS_OWN.read_text() if _KERNELS_OWN.exists() else psutil.boot_time())[:8]
