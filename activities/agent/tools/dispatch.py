"""One tool call: the next in the model's latest reply that has no result yet."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import ValidationError

from towpath import catalog
from towpath.activities.agent.provider import messages
from towpath.activities.agent.provider.keep_cache import CacheKeeper
from towpath.activities.agent.tools import nested_instructions, results
from towpath.activities.agent.tools.edit_file import EditFile
from towpath.activities.agent.tools.list_files import ListFiles
from towpath.activities.agent.tools.outside_call import call_outside_tool
from towpath.activities.agent.tools.read_file import ReadFile
from towpath.activities.agent.tools.read_tool_output import shorten
from towpath.activities.agent.tools.report_blocker import ReportBlocker
from towpath.activities.agent.tools.search import Search
from towpath.activities.agent.tools.submit import conclude_submissions
from towpath.activities.agent.tools.tool import Answer, Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.agent.tools.toolbox import TOOLS, pending_call
from towpath.activities.agent.tools.write_file import WriteFile
from towpath.activities.connections.tool_result import ToolError, ToolResult
from towpath.activities.workspace.machine_trouble import trouble_in
from towpath.activities.workspace.sandbox.output import redact
from towpath.contracts.base import digest, digest_bytes
from towpath.contracts.errors import explain
from towpath.contracts.roles import McpTool
from towpath.contracts.run.agent import AgentInput, AgentResult, Stop
from towpath.contracts.run.failure_signatures import without_times
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import preview, suggest
from towpath.git import GitError
from towpath.store.facts import Message

_WARN_WITHIN = 2
_GIVE_NO_TIMES = (ReadFile.name, ListFiles.name, Search.name)


class ToolCall(ToolUse):
    tools: ClassVar[Mapping[str, type[Tool]]] = TOOLS

    async def make(self) -> AgentResult:
        result = await self.result()
        return result if isinstance(result, AgentResult) else await self.go_on(result)

    async def result(self) -> Message | AgentResult:
        """Give the call's result as the model will get it, or else what the workflow has to do first."""
        if self.effect.config.checks_follow:
            self.effect.directories.warm_caches(self.cursor.workspace)
        cache = CacheKeeper(self.effect)
        async with cache.keeping():
            try:
                answer = await self.answer()
            except ToolError as mistake:
                answer = ToolResult(str(mistake), failed=True)
            except (OSError, GitError) as error:
                trouble = trouble_in(error)
                if not trouble:
                    raise
                answer = Stop(kind="operator", text=trouble)
        if isinstance(answer, Stop):
            return self.effect.hand_back(answer)
        if isinstance(answer, AgentInput):
            return AgentResult(cursor=self.cursor, helpers=[answer])
        self.cursor = self.cursor.but(cached_at=cache.cached_at)
        result = ToolResult(answer) if isinstance(answer, str) else answer
        self._count_repeats(result)
        return await self._message(result)

    async def go_on(self, result: Message) -> AgentResult:
        """Store the result, and move to the reply's next call."""
        self.effect.say(result)
        later = self.calls[self.index + 1 :]
        if later:
            return await self.effect.commit(self.cursor.but(pending=pending_call(later[0])))
        stop = self.conclude()
        return await self.effect.commit(self.cursor.but(pending=None), stop)

    @property
    def outside(self) -> McpTool | None:
        return next((tool for tool in self.agent.outside if tool.name == self.call["name"]), None)

    async def answer(self) -> Answer:
        name = self.call["name"]
        offered = [declared["name"] for declared in self.effect.conversation[0]["tools"]]
        if name in (WriteFile.name, EditFile.name) and name not in offered:
            raise ToolError("Your role is read-only, so it cannot change files.")
        if name not in offered:
            raise ToolError(f'There is no tool "{preview(name)}"; {suggest(name, offered)}')
        if self.outside:
            effect = self.effect
            lasting_key = effect.input.cursor.but(answer=None).key(effect.input.ticket)
            return await call_outside_tool(
                effect, effect.key, lasting_key, self.cursor, self.outside, self.call["input"]
            )
        # Some models fill every optional argument with null.
        optional = [key for key, field in self.tools[name].model_fields.items() if not field.is_required()]
        given = {
            key: value
            for key, value in self.call["input"].items()
            if value is not None or key not in optional
        }
        try:
            tool = self.tools[name].model_validate(given)
        except ValidationError as invalid:
            raise ToolError(f"Bad arguments for {name}: {explain(invalid)}") from None
        return await tool.run(self)

    def conclude(self) -> Stop | None:
        """Say whether the reply, now that all of its calls have results, ends the attempt."""
        answers = (message["content"][0] for message in self.effect.conversation[self.reply + 1 :])
        for call, answer in zip(self.calls, answers, strict=True):
            if call["name"] == ReportBlocker.name and not answer.get("is_error"):
                return Stop(kind="blocked", text=call["input"]["reason"])
        return conclude_submissions(self)

    async def _message(self, result: ToolResult) -> Message:
        effect = self.effect
        earlier = effect.conversation[self.reply + 1 :]
        room = results.room_for_text(earlier, effect.window)
        text = shorten(redact(result.text, self.secrets), effect.facts, room)
        images, sizes = await results.images_to_show(result.images, earlier, effect.model_facts.reads_images)
        lines = [
            text,
            *sizes,
            *self.notes,
            *await nested_instructions.for_call(effect, self.call, self.written),
        ]
        return messages.tool_result(self.call, "\n".join(filter(None, lines)), result.failed, images)

    def _count_repeats(self, result: ToolResult) -> None:
        tree = snapshot_of(self.cursor.workspace).tree
        said = result.text[-50_000:]
        if self.call["name"] not in _GIVE_NO_TIMES:
            said = without_times(said)
        echo = digest(self.call["name"], self.call["input"], said, tree, *map(digest_bytes, result.images))[
            :12
        ]
        self.cursor = self.cursor.after_call(echo)
        repeats_left = self.agent.max_repeats - self.cursor.repeats
        if self.cursor.repeats > 1 and 0 < repeats_left <= _WARN_WITHIN:
            self.notes.append(catalog.note("repeating", count=self.cursor.repeats))
