"""Results too long to show whole."""

from towpath import catalog
from towpath.activities.agent.tools.declarations import ReadToolOutput, ToolError
from towpath.contracts import limits
from towpath.contracts.errors import NotFound
from towpath.contracts.text import encodable
from towpath.store import Store
from towpath.store.facts import Facts

_SHOWN = 12_000
PAGE = limits.TOOL_RESULT - 1000


def shorten(text: str, facts: Facts, room: int = limits.TOOL_RESULT) -> str:
    if len(text) <= room:
        return text
    ref = facts.blob(encodable(text).encode())
    shown = min(_SHOWN, room * 2 // 5)
    return f"{text[:shown]}\n{catalog.note('long_result', count=len(text) - 2 * shown, ref=ref)}\n{text[-shown:]}"


async def read_tool_output(store: Store, family: str, call: ReadToolOutput) -> str:
    try:
        text = (await store.facts.blob(call.ref, family)).decode(errors="replace")
    except NotFound:
        raise ToolError("No result has that ref.") from None
    if call.search is None:
        end = min(call.offset + PAGE, len(text))
        return f"{text[call.offset : end]}\n[Characters {min(call.offset, end)} to {end} of {len(text)}.]"
    found = []
    size = 0
    at = call.offset
    while (hit := text.find(call.search, at)) >= 0 and size < PAGE - 1000:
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
