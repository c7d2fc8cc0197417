"""What `write_file` and `edit_file` share: the role's limits, and keeping what was written."""

import asyncio
from collections.abc import Mapping

from towpath import catalog
from towpath.activities.agent.tools import paths
from towpath.activities.agent.tools.text_file import Encoding
from towpath.activities.agent.tools.tool import Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolError
from towpath.activities.runtime.beneath import Beneath
from towpath.activities.workspace import unadded
from towpath.activities.workspace.checkout import may_write
from towpath.activities.workspace.patterns import matcher
from towpath.contracts.roles import Agent


class WritingTool(Tool):
    is_quick = True

    path: str
    encoding: Encoding = None

    @classmethod
    def is_offered(cls, agent: Agent, is_helper: bool) -> bool:
        return not agent.only_bash and "write" in (agent.permissions.access, agent.permissions.artifacts)

    def write(self, path: Beneath, secrets: Mapping[str, str]) -> str:
        """Change the file, and say what was done."""
        raise NotImplementedError

    async def run(self, use: ToolUse) -> str:
        async with use.files() as checkout:
            worktree = checkout.directory.worktree
            path = paths.resolve(worktree.folder, self.path)
            if not may_write(use.agent.permissions, path):
                raise ToolError(f"Your role may not change {self.path}.")
            if matcher(use.effect.config.environment.protect)(path):
                use.cursor = use.cursor.with_dropped([path])
                raise ToolError(catalog.note("protected", path=self.path))
            said = await asyncio.to_thread(self.write, Beneath(worktree.folder, path), use.secrets)
            before = checkout.workspace
            kept = await use.keep(checkout, path)
            if kept.undone_notes:
                use.cursor = use.cursor.with_dropped([path])
                raise ToolError(f"{self.path} is as it was.")
            is_unchanged = checkout.workspace == before
            if is_unchanged and not await worktree.git.paths("ls-files", "-z", "--", f":(literal){path}"):
                use.notes.append(catalog.note("ignored_write", path=self.path))
                unadded.note_written(checkout, path)
            return said
