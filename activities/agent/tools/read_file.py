"""The `read_file` tool."""

import asyncio

from pydantic import Field

from towpath.activities.agent.tools import paths
from towpath.activities.agent.tools.long_lines import LONGEST_LINE, numbered
from towpath.activities.agent.tools.read_tool_output import PAGE
from towpath.activities.agent.tools.text_file import Encoding, Text, read_bytes
from towpath.activities.agent.tools.tool import Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolError, ToolResult
from towpath.activities.runtime.beneath import Beneath

_IMAGE_SIGNS = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")


class ReadFile(Tool):
    name = "read_file"
    description = (
        "Read a text file, or look at an image. Lines come back numbered; the numbers and the tab after them "
        "are not part of the file. Long files come in pages: use offset and limit for more."
    )
    is_quick = True

    path: str
    encoding: Encoding = None
    offset: int = Field(default=1, ge=0, description="The first line, counted from 1.")
    limit: int = Field(default=2000, ge=1, description="How many lines.")
    column: int = Field(
        default=0, ge=0, description="To read on in one long line, the character to start at."
    )

    async def run(self, use: ToolUse) -> ToolResult:
        async with use.files() as checkout:
            folder = checkout.directory.worktree.folder
            return await asyncio.to_thread(read_file, Beneath(folder, paths.resolve(folder, self.path)), self)


def read_file(path: Beneath, call: ReadFile) -> ToolResult:
    data = read_bytes(path, call.path)
    if data.startswith(_IMAGE_SIGNS) or (
        path.path.lower().endswith((".webp", ".bmp")) and b"\0" in data[:64]
    ):
        return ToolResult("", [data])
    file = Text.of(data, call.path, call.encoding)
    if not file.text:
        return ToolResult("(the file is empty)")
    lines = [line.removesuffix("\r") for line in file.text.removesuffix("\n").split("\n")]
    first = max(call.offset, 1)
    if first > len(lines):
        raise ToolError(f"{call.path} has only {len(lines)} lines.")
    if call.column:
        page = [numbered(first, lines[first - 1], call.column, PAGE - 200)]
    else:
        page = _page(lines, first, call.limit)
    if file.doubt:
        page.append(f"[{file.doubt}]")
    return ToolResult("\n".join(page).replace("\0", "␀"))


def _page(lines: list[str], first: int, limit: int) -> list[str]:
    page = []
    size = 0
    for number, line in enumerate(lines[first - 1 : first - 1 + limit], first):
        shown = numbered(number, line, 0, LONGEST_LINE)
        size += len(shown) + 1
        if size > PAGE:
            break
        page.append(shown)
    last = first + len(page) - 1
    if last < len(lines):
        page.append(f"[Lines {first} to {last} of {len(lines)}. Go on with offset {last + 1}.]")
    return page
