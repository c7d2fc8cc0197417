"""The `list_files` tool."""

import re
from itertools import islice, product
from typing import Annotated

from pydantic import Field

from towpath.activities.agent.tools import paths
from towpath.activities.agent.tools.tool import Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolError
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts import limits

_MOST_GLOBS = 100

Glob = Annotated[str | None, Field(max_length=1000, pattern=r"^[^\x00]*$")]


class ListFiles(Tool):
    name = "list_files"
    description = (
        "List the files under a folder, without those that git ignores. Narrow it with a glob such as "
        "`**/*.py`."
    )
    is_quick = True

    path: str = "."
    glob: Glob = None

    async def run(self, use: ToolUse) -> str:
        async with use.files() as checkout:
            worktree = checkout.directory.worktree
            wanted = pathspecs_for(paths.resolve(worktree.folder, self.path), self.glob)
            result = await worktree.git.run("ls-files", "--", *wanted, limit=limits.STORED_OUTPUT)
        if result.code:
            raise ToolError("That glob is not valid here.")
        listed = as_text(result.stdout).rstrip("\n")
        if result.cut:
            listed += "\n[There are more files.]"
        return listed or "No files, or only ignored ones."


def pathspecs_for(folder: str, glob: str | None) -> list[str]:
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
