"""Results too long to show whole."""

from towpath import catalog
from towpath.activities.agent.tools.declarations import ReadToolOutput, ToolError
from towpath.contracts import limits
from towpath.contracts.errors import NotFound
from towpath.contracts.text import encodable
from towpath.store import Store
from towpath.store.facts import Facts

_SHOWN = 12_000
_PAGE = limits.TOOL_RESULT - 1000


def shorten(text: str, facts: Facts) -> str:
    if len(text) <= limits.TOOL_RESULT:
        return text
    ref = facts.blob(encodable(text).encode())
    return f"{text[:_SHOWN]}\n{catalog.note('long_result', count=len(text) - 2 * _SHOWN, ref=ref)}\n{text[-_SHOWN:]}"


async def read_tool_output(store: Store, family: str, call: ReadToolOutput) -> str:
    try:
        text = (await store.facts.blob(call.ref, family)).decode(errors="replace")
    except NotFound:
        raise ToolError("No result has that ref.") from None
    if call.search is None:
        end = min(call.offset + _PAGE, len(text))
        return f"{text[call.offset : end]}\n[Characters {min(call.offset, end)} to {end} of {len(text)}.]"
    found = []
    size = 0
    at = call.offset
    while (hit := text.find(call.search, at)) >= 0 and size < _PAGE - 1000:
        start = max(text.rfind("\n", max(hit - 300, 0), hit) + 1, hit - 300)
        line = text[start : hit + 500].split("\n")[0]
        found.append(f"offset {start}: {line}")
        size = size + len(found[-1]) + 1
        at = max(start + len(line), hit + 1)
    if hit >= 0:
        found.append(f"[More after offset {at}.]")
    return "\n".join(found) or "No matches."
