"""Keeps a command that has the network away from the embedded Temporal, which asks for no password.

Landlock can only allow ports, so the ruleset allows every other one. Run as a script, this file puts
itself under a ruleset and becomes the given program.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Callable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_CONNECT_TCP = 2
_PORT_RULE = 2
_NO_NEW_PRIVILEGES = 38


def _syscall(*arguments: int | bytes) -> int:
    typed = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    return int(_LIBC.syscall(*typed))


def _allow_all_but(ports: frozenset[int]) -> int | None:
    """Make a ruleset that allows every TCP port but these. The result is None on Linux before 6.7."""
    handled = struct.pack("QQ", 0, _CONNECT_TCP)
    ruleset = _syscall(_CREATE_RULESET, handled, len(handled), 0)
    if ruleset < 0:
        return None
    for port in set(range(65536)) - ports:
        _syscall(_ADD_RULE, ruleset, _PORT_RULE, struct.pack("QQ", _CONNECT_TCP, port), 0)
    return ruleset


class PortFilter:
    def __init__(self, ports: Callable[[], frozenset[int]]) -> None:
        self._ports = ports
        self._rulesets: dict[frozenset[int], int | None] = {frozenset(): None}

    async def ruleset(self) -> int | None:
        import asyncio  # Not at the top: the script below starts for every networked command.

        ports = await asyncio.to_thread(self._ports)
        if ports not in self._rulesets:
            self._rulesets[ports] = await asyncio.to_thread(_allow_all_but, ports)
        return self._rulesets[ports]

    @staticmethod
    def launcher(ruleset: int) -> list[str]:
        return [sys.executable, "-I", "-S", __file__, str(ruleset)]


_LIBC = ctypes.CDLL(None)

if __name__ == "__main__":
    if _LIBC.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0) or _syscall(_RESTRICT_SELF, int(sys.argv[1]), 0):
        sys.exit("bwrap: Landlock refused the ruleset")
    os.close(int(sys.argv[1]))
    os.execv(sys.argv[2], sys.argv[2:])
