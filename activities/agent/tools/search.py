"""The `search` tool."""

import asyncio
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from towpath.activities.agent.tools import paths
from towpath.activities.agent.tools.list_files import Glob, pathspecs_for
from towpath.activities.agent.tools.text_file import Text, read_bytes
from towpath.activities.agent.tools.tool import Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolError
from towpath.activities.runtime.beneath import Beneath
from towpath.contracts import limits
from towpath.contracts.text import encodable, listing
from towpath.git import Git

_SECONDS = 60
_LONGEST_LINE = 500
_MOST_CONVERTED = 2000
_SAMPLE = 512
_NUL = r"\x00"
_NOT_UTF_8 = r"^(?:[\x01-\x7f]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2,3})*+[\x80-\xff]"
_FOUND = re.compile(rb"([^\0]+)\0(\d+)\0(?:(\d+)\0)?(.*)", re.DOTALL)


@dataclass(frozen=True)
class _Line:
    path: str
    number: int
    column: int
    """Where the first match begins, in bytes and from 1. It is 0 in a line of context."""
    text: bytes


class Search(Tool):
    name = "search"
    description = (
        "Search file contents with a regular expression, without the files that git ignores. Gives path, line "
        "number and line."
    )
    is_quick = True

    path: str = "."
    glob: Glob = None
    pattern: str = Field(min_length=1, max_length=10_000, pattern=r"^[^\x00]*$")
    ignore_case: bool = False
    context: int = Field(default=0, ge=0, le=20, description="Lines to show around each match.")

    async def run(self, use: ToolUse) -> str:
        async with use.files() as checkout:
            worktree = checkout.directory.worktree
            return await _search(
                worktree.git, worktree.folder, paths.resolve(worktree.folder, self.path), self
            )


async def _search(git: Git, root: Path, folder: str, call: Search) -> str:
    pathspecs = pathspecs_for(folder, call.glob)
    try:
        async with asyncio.timeout(_SECONDS):
            (lines, is_cut), others = await asyncio.gather(
                _grep(git, call, "--", *pathspecs), _not_plain(git, call, pathspecs)
            )
            lines = [line for line in lines if line.path not in others]
            with tempfile.TemporaryDirectory() as copies:
                skipped = await asyncio.to_thread(_convert, root, sorted(others), Path(copies))
                if len(skipped) < len(others):
                    more, also_cut = await _grep(
                        git.unjailed().using(Path(copies), GIT_WORK_TREE=copies), call, "--no-index"
                    )
                    lines, is_cut = lines + more, is_cut or also_cut
    except TimeoutError:
        raise ToolError(
            f"The search took over {_SECONDS} s. Simplify the pattern, or narrow the path."
        ) from None
    shown = _shown(lines, call.context) or ["No matches."]
    if is_cut:
        shown.append("[There are more matches.]")
    if skipped:
        shown.append(f"[Not searched, being binary or in an unknown encoding: {listing(skipped, 5)}]")
    return "\n".join(shown)


async def _grep(git: Git, call: Search, *where: str) -> tuple[list[_Line], bool]:
    # Attributes may call a lock file or a minified one binary, so every file is taken for text here.
    options = ["-a", "-z", "-n", "--column", f"-C{call.context}", *(["-i"] if call.ignore_case else [])]
    result = await git.run("grep", "-P", *options, "-e", call.pattern, *where, limit=limits.STORED_OUTPUT)
    if "USE_LIBPCRE" in result.stderr:
        result = await git.run("grep", "-E", *options, "-e", call.pattern, *where, limit=limits.STORED_OUTPUT)
    if result.code > 1:
        raise ToolError(f"The search failed: {result.stderr}")
    found = filter(None, map(_FOUND.fullmatch, result.stdout.split(b"\n")))
    return [_Line(os.fsdecode(one[1]), int(one[2]), int(one[3] or 0), one[4]) for one in found], result.cut


async def _not_plain(git: Git, call: Search, pathspecs: list[str]) -> set[str]:
    """List the files whose bytes the pattern cannot match: those with a NUL, and for some patterns all but UTF-8."""
    pattern = _NUL if call.pattern.isascii() else f"{_NUL}|{_NOT_UTF_8}"
    result = await git.using(LC_ALL="C").run("grep", "-alzP", "-e", pattern, "--", *pathspecs)
    return set(os.fsdecode(result.stdout).split("\0")[:-1])


def _convert(root: Path, files: list[str], copies: Path) -> list[str]:
    """Copy as UTF-8 those that are text, and list the others."""
    skipped = []
    for count, path in enumerate(files):
        try:
            if count >= _MOST_CONVERTED:
                raise ToolError
            file = Beneath(root, path)
            Text.of(file.read(_SAMPLE), path)
            text = Text.of(read_bytes(file, path), path)
        except (ToolError, OSError):
            skipped.append(path)
            continue
        (copies / path).parent.mkdir(parents=True, exist_ok=True)
        (copies / path).write_text(encodable(text.text), encoding="utf-8")
    return skipped


def _shown(lines: list[_Line], context: int) -> list[str]:
    shown = []
    for before, line in zip([None, *lines], lines, strict=False):
        if context and before and (before.path, before.number + 1) != (line.path, line.number):
            shown.append("--")
        text = line.text.decode(errors="replace").rstrip("\r")
        at = len(line.text[: max(line.column - 1, 0)].decode(errors="replace"))
        start = max(min(at - _LONGEST_LINE // 2, len(text) - _LONGEST_LINE), 0)
        end = start + _LONGEST_LINE
        opening = f"[from column {start}] …" if start else ""
        closing = f"… [{len(text) - end:,} more characters]" if end < len(text) else ""
        mark = ":" if line.column else "-"
        shown.append(f"{encodable(line.path)}{mark}{line.number}{mark}{opening}{text[start:end]}{closing}")
    return shown
