"""Paths from the model, kept inside the workspace."""

import os
from pathlib import Path

from towpath.activities.connections.tool_result import ToolError
from towpath.activities.workspace.sandbox.mounts import WORKSPACE

_MOST_LINKS = 40


def resolve(folder: Path, given: str) -> str:
    """The path within `folder`, with every link followed as it would be in the sandbox."""
    if "\0" in given or len(given) > 4096:
        raise ToolError("That is not a valid path.")
    outside = ToolError(f"{given} is outside the repository. Only its own files can be used.")
    done: list[str] = []
    todo = _parts(folder, given, done, outside)
    links = 0
    while todo:
        part = todo.pop(0)
        if part == "..":
            if not done:
                raise outside
            done.pop()
        elif os.path.islink(link := folder.joinpath(*done, part)):
            links = links + 1
            if links > _MOST_LINKS:
                raise ToolError(f"{given} is a loop of links.")
            todo = _parts(folder, os.readlink(link), done, outside) + todo
        else:
            done.append(part)
    if ".git" in map(str.lower, done):
        raise ToolError("Git's own files are not part of the repository. Use git through bash.")
    return "/".join(done)


def _parts(folder: Path, path: str, done: list[str], outside: ToolError) -> list[str]:
    if path.startswith("/"):
        root = next((root for root in (WORKSPACE, str(folder)) if f"{path}/".startswith(f"{root}/")), None)
        if root is None:
            raise outside
        path = path.removeprefix(root)
        done.clear()
    return [part for part in path.split("/") if part not in ("", ".")]
