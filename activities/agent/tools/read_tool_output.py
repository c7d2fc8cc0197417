"""Cutting results that are too long to show whole, and the `read_tool_output` tool that gives the rest."""

from pydantic import Field

from towpath import catalog
from towpath.activities.agent.tools.tool import Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolError
from towpath.contracts import limits
from towpath.contracts.errors import NotFound
from towpath.contracts.text import encodable
from towpath.store.facts import Facts

_SHOWN = 12_000
PAGE = limits.TOOL_RESULT - 1000


def shorten(text: str, facts: Facts, room: int = limits.TOOL_RESULT) -> str:
    if len(text) <= room:
        return text
    ref = facts.blob(encodable(text).encode())
    shown = min(_SHOWN, room * 2 // 5)
    return f"{text[:shown]}\n{catalog.note('long_result', count=len(text) - 2 * shown, ref=ref)}\n{text[-shown:]}"


class ReadToolOutput(Tool):
    name = "read_tool_output"
    description = (
        "Page through or search a result that was too long to show whole. Its `ref` is in that result."
    )
    is_quick = True

    ref: str = Field(pattern="^[0-9a-f]{32}$")
    offset: int = Field(default=0, ge=0, description="The first character, counted from 0.")
    search: str | None = Field(default=None, min_length=1, description="Show the lines that hold this text.")

    async def run(self, use: ToolUse) -> str:
        try:
            stored = await use.worker.store.facts.blob(self.ref, use.effect.facts.family)
        except NotFound:
            raise ToolError("No result has that ref.") from None
        text = stored.decode(errors="replace")
        if self.search is not None:
            return _lines_with(self.search, text, self.offset)
        end = min(self.offset + PAGE, len(text))
        return f"{text[self.offset : end]}\n[Characters {min(self.offset, end)} to {end} of {len(text)}.]"


def _lines_with(wanted: str, text: str, offset: int) -> str:
    found = []
    size = 0
    at = offset
    while (hit := text.find(wanted, at)) >= 0 and size < PAGE - 1000:
        start = max(text.rfind("\n", max(hit - 300, 0), hit) + 1, hit - 300)
        line = text[start : hit + 500].split("\n")[0]
        before = "…" if text[start - 1 : start].strip("\n") else ""
        after = "…" if text[start + len(line) : start + len(line) + 1].strip("\n") else ""
        found.append(f"offset {start}: {before}{line}{after}")
        size = size + len(found[-1]) + 1
        at = max(start + len(line), hit + 1)
    if hit >= 0:
        found.append(f"[More after offset {at}.]")
    return "\n".join(found) or "No matches."
