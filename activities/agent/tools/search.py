"""Listing and searching the files that a snapshot keeps."""

import asyncio
import re
from itertools import islice, product

from towpath.activities.agent.tools.declarations import ListFiles, Search, ToolError
from towpath.activities.workspace.git.command import Git
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts import limits

_SECONDS = 60
_MOST_GLOBS = 100
_LONGEST_LINE = 500


def _pathspecs(folder: str, glob: str | None) -> list[str]:
    if not glob:
        return [f":(literal){folder or '.'}"]
    prefix = re.sub(r"([*?\[\\])", r"\\\1", f"{folder}/") if folder else ""
    # Git knows no `*.{py,js}`.
    choices = [
        part.split(",") if index % 2 else [part]
        for index, part in enumerate(re.split(r"\{([^{}]*,[^{}]*)\}", glob))
    ]
    globs = map("".join, islice(product(*choices), _MOST_GLOBS))
    return [f":(glob){prefix}{one if '/' in one else '**/' + one}" for one in globs]


async def list_files(git: Git, folder: str, call: ListFiles) -> str:
    result = await git.run("ls-files", "--", *_pathspecs(folder, call.glob), limit=limits.STORED_OUTPUT)
    if result.code:
        raise ToolError("That glob is not valid here.")
    return as_text(result.stdout).rstrip("\n") or "No files, or only ignored ones."


async def search(git: Git, folder: str, call: Search) -> str:
    options = ["-n", "-I", f"-C{call.context}", *(["-i"] if call.ignore_case else [])]
    subject = ("-e", call.pattern, "--", *_pathspecs(folder, call.glob))
    try:
        async with asyncio.timeout(_SECONDS):
            result = await git.run("grep", "-P", *options, *subject, limit=limits.STORED_OUTPUT)
            if "USE_LIBPCRE" in result.stderr:
                result = await git.run("grep", "-E", *options, *subject, limit=limits.STORED_OUTPUT)
    except TimeoutError:
        raise ToolError(
            f"The search took over {_SECONDS} s. Simplify the pattern, or narrow the path."
        ) from None
    if result.code > 1:
        raise ToolError(f"The search failed: {result.stderr}")
    lines = [
        line[:_LONGEST_LINE].rstrip("\r")
        for line in as_text(result.stdout).split("\n")
        if line and (call.context or line != "--")
    ]
    if result.cut:
        lines.append("[There are more matches.]")
    return "\n".join(lines) or "No matches."
