"""A stand-in for the agent that judges a plan's step, for scripts that say nothing about it.

It finds every criterion met if the step changed something, and none if the step changed nothing. A script takes
its place by calling `submit`.
"""

import inspect
import re
from collections.abc import Sequence

from towpath import catalog
from towpath.testing.script import Line, Reply, Request, call


def is_unscripted(request: Request, lines: Sequence[Line]) -> bool:
    return catalog.prompt("acceptor") in request.system and not any(map(_judges, lines))


def verdict(request: Request, lines: Sequence[Line]) -> Reply:
    # A script of one function answers every role, and may know this one.
    if len(lines) == 1 and inspect.isfunction(lines[0]):
        reply = lines[0](request)
        if isinstance(reply, Reply) and _judges(reply):
            return reply
    changed = "<diff>" in request.prompt
    listed = request.prompt.rpartition(catalog.note("criteria", criteria=""))[2]
    criteria = [
        {"criterion": line, "met": changed, "evidence": "scripted"}
        for line in re.findall(r"(?m)^\d+\. .*", listed)
    ]
    return call("submit", output={"summary": "scripted verdict", "criteria": criteria})


def _judges(line: Line) -> bool:
    blocks = line.blocks if isinstance(line, Reply) else ()
    return any(block.get("name") == "submit" and "'met'" in str(block["input"]) for block in blocks)
