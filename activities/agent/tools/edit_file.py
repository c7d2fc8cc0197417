"""The `edit_file` tool."""

import difflib
import re
from collections.abc import Mapping

from pydantic import Field

from towpath.activities.agent.tools.long_lines import numbered, require_whole
from towpath.activities.agent.tools.text_file import Text, read_bytes
from towpath.activities.agent.tools.writing import WritingTool
from towpath.activities.connections.tool_result import ToolError
from towpath.activities.runtime.beneath import Beneath
from towpath.contracts.text import encodable


class EditFile(WritingTool):
    name = "edit_file"
    description = (
        "Replace one exact piece of text in a file. `old` must match once, whitespace included, so give "
        "enough of the lines around it; or set replace_all. The file keeps its encoding, line endings and "
        "mode."
    )

    old: str = Field(min_length=1)
    new: str
    replace_all: bool = False

    def write(self, path: Beneath, secrets: Mapping[str, str]) -> str:
        file = Text.of(read_bytes(path, self.path), self.path, self.encoding)
        old = self.old.replace("\r\n", "\n")
        new = encodable(self.new)
        if self.old == self.new:
            raise ToolError("`old` and `new` are the same.")
        # The model sees no carriage returns, and sees bytes that are not text as U+FFFD.
        pattern = r"(?:\r\n|(?<!\r)\n)".join(
            re.escape(line).replace("\ufffd", "[\ufffd\udc80-\udcff]") for line in old.split("\n")
        )
        found = list(re.finditer(pattern, file.text))
        if not found:
            raise ToolError(f"`old` is not in {self.path}. {file.doubt or _nearest(file.text, old)}")
        lines = ", ".join(str(file.text.count("\n", 0, match.start()) + 1) for match in found[:10])
        if len(found) > 1 and not self.replace_all:
            raise ToolError(
                f"`old` is in {self.path} {len(found)} times, at lines {lines}. Give "
                "more of the text around it, or set replace_all."
            )
        changed = re.sub(pattern, lambda match: _with_endings(match, new), file.text)
        require_whole(file.text, changed)
        path.write(file.encode(changed))
        noun = "lines" if len(found) > 1 else "line"
        return f"Edited {self.path} at {noun} {lines}."


def _with_endings(match: re.Match[str], new: str) -> str:
    """Lines that the edit leaves alone keep their own ending; new ones take that of their neighbour."""
    # A line that the model copied gets back the bytes that it saw as U+FFFD.
    originals = {encodable(line): line for line in re.split(r"\r?\n", match[0])}
    new = "\n".join(originals.get(line, line) for line in new.split("\n"))
    if "\r" in new:
        return new
    text = match.string
    nearby = text.find("\n", match.start())
    nearby = text.rfind("\n") if nearby < 0 else nearby
    ending = "\r\n" if nearby > 0 and text[nearby - 1] == "\r" else "\n"
    before = re.findall(r"(.*?)(\r?\n)", match[0])
    *after, rest = new.split("\n")
    same = difflib.SequenceMatcher(None, [line for line, _ in before], after, autojunk=False)
    lines = []
    for kind, start, end, first, last in same.get_opcodes():
        for step, line in enumerate(after[first:last]):
            ending = before[start + step][1] if start + step < end else ending
            lines.append((before[start + step][0] if kind == "equal" else line) + ending)
    return "".join(lines) + rest


def _nearest(text: str, old: str) -> str:
    lines = text.replace("\r\n", "\n").split("\n")
    wanted = max(old.split("\n"), key=lambda line: len(line.strip())).strip()[:300]
    stripped = [line.strip()[:300] for line in lines[:20_000]]
    close = difflib.get_close_matches(wanted, stripped, n=1)
    if not close:
        return "Nothing like it is there either; read the file again."
    start = max(
        stripped.index(close[0]) - next(i for i, line in enumerate(old.split("\n")) if wanted in line), 0
    )
    shown = "\n".join(
        numbered(n, line, 0, 500)
        for n, line in enumerate(lines[start : start + min(old.count("\n") + 1, 30)], start + 1)
    )
    spacing = " It differs only in whitespace." if "".join(old.split()) in "".join(text.split()) else ""
    return f"The nearest text is below.{spacing}\n{shown}"
