"""The `write_file` tool."""

import contextlib
from collections.abc import Mapping

from towpath.activities.agent.tools.long_lines import require_whole
from towpath.activities.agent.tools.text_file import NotText, Text
from towpath.activities.agent.tools.writing import WritingTool
from towpath.activities.connections.tool_result import ToolError
from towpath.activities.runtime.beneath import Beneath
from towpath.contracts import limits
from towpath.contracts.text import encodable


class WriteFile(WritingTool):
    name = "write_file"
    description = (
        "Create a file, or replace all of one. Missing folders are made. To change part of an existing file, "
        "use edit_file."
    )

    content: str

    def write(self, path: Beneath, secrets: Mapping[str, str]) -> str:
        content = encodable(self.content)
        status = path.status()
        if status and not path.is_regular():
            raise ToolError(f"{self.path} is not a regular file.")
        before = Text.of(b"", self.path, self.encoding)
        if status and status.st_size <= limits.EDITABLE_FILE:
            with contextlib.suppress(NotText):
                before = Text.of(path.read(limits.EDITABLE_FILE), self.path, self.encoding)
        if before.text.count("\r\n") * 2 > before.text.count("\n") and "\r" not in content:
            content = content.replace("\n", "\r\n")
        if any(f"[${name}]" in content and value in before.text for name, value in secrets.items()):
            raise ToolError(
                "Nothing was changed: the file holds a secret that you see only as a mask. Use edit_file."
            )
        require_whole(before.text, content)
        data = before.encode(content)
        path.write(data)
        return f"Wrote {len(data):,} bytes to {self.path}."
