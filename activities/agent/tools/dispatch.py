"""One tool call: the next in the model's latest reply that has no result yet."""

import asyncio
import contextlib
import json
import math
from collections.abc import AsyncIterator
from typing import TypeVar

from pydantic import ValidationError

from towpath import catalog
from towpath.activities.agent import structured_output
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.provider import messages
from towpath.activities.agent.tools import declarations as tool
from towpath.activities.agent.tools import files, jobs, long_results, paths, search
from towpath.activities.agent.tools.declarations import ToolError
from towpath.activities.agent.tools.mcp_call import call_mcp_tool
from towpath.activities.runtime.interruption import interruption, is_contained, policy_for, record_start
from towpath.activities.workspace.checkout import Checkout, may_write
from towpath.activities.workspace.directory_cache import Purpose
from towpath.activities.workspace.grants import secrets_of
from towpath.activities.workspace.kept import Kept
from towpath.activities.workspace.patterns import matcher
from towpath.activities.workspace.sandbox.output import redact
from towpath.contracts.base import Input, digest
from towpath.contracts.errors import explain
from towpath.contracts.roles import McpTool
from towpath.contracts.run.agent import AgentResult, Cursor, Stop
from towpath.contracts.run.failure_signatures import without_times
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import listing, preview, suggest
from towpath.store.facts import Message

M = TypeVar("M", bound=Input)
_WARN_WITHIN = 2


class ToolCall:
    def __init__(self, effect: EffectBuilder) -> None:
        self.effect = effect
        self.worker = effect.worker
        self.agent = effect.config.agent
        self.cursor = effect.input.cursor
        self.notes: list[str] = []
        self.reply = messages.last_reply(effect.conversation)
        self.calls = messages.calls_in(effect.conversation[self.reply])
        self.index = len(effect.conversation) - self.reply - 1

    async def make(self) -> AgentResult:
        call = self.calls[self.index]
        failed = False
        if self.effect.config.checks_follow:
            self.effect.directories.prepare_for_checks(self.cursor.workspace)
        try:
            said = await self.answer(call)
        except ToolError as mistake:
            said = str(mistake)
            failed = True
        if isinstance(said, Stop):
            return self.effect.hand_back(said)
        self._count_repeats(call, said)
        said = long_results.shorten(
            redact(said, secrets_of(self.worker.settings, self.effect.config.environment)), self.effect.facts
        )
        self.effect.say(messages.tool_result(call, "\n".join([said, *self.notes]), failed))
        later = self.calls[self.index + 1 :]
        if later:
            return await self.effect.commit(self.moved().but(pending=tool.pending_call(later[0])))
        stop = self.conclude()
        return await self.effect.commit(self.moved().but(pending=None), stop)

    def moved(self) -> Cursor:
        return self.cursor

    async def answer(self, call: Message) -> str | Stop:
        if call["name"] == "submit" and self.agent.output is not None:
            return self._submit(call)
        offered = [declared["name"] for declared in self.effect.conversation[0]["tools"]]
        if call["name"] in ("write_file", "edit_file") and call["name"] not in offered:
            raise ToolError("Your role is read-only, so it cannot change files.")
        if call["name"] not in offered:
            raise ToolError(f'There is no tool "{preview(call["name"])}"; {suggest(call["name"], offered)}')
        outside = self.outside(call)
        if outside:
            return await call_mcp_tool(self.effect, outside, call["input"])
        return await self._dispatch(self.parse(call, tool.ARGUMENTS[call["name"]]))

    def outside(self, call: Message) -> McpTool | None:
        return next((tool for tool in self.agent.outside if tool.name == call["name"]), None)

    def parse(self, call: Message, kind: type[M]) -> M:
        try:
            return kind.model_validate(call["input"])
        except ValidationError as invalid:
            raise ToolError(f"Bad arguments for {call['name']}: {explain(invalid)}") from None

    async def _dispatch(self, call: Input) -> str | Stop:
        match call:
            case tool.AskUser():
                return self.cursor.answer or Stop(kind="question", text=call.question, options=call.options)
            case tool.ReportBlocker():
                return catalog.note("blocker_recorded")
            case tool.ReadToolOutput():
                return await long_results.read_tool_output(self.worker.store, self.effect.facts.family, call)
            case tool.Bash():
                return await self._bash(call)
        async with self.open_checkout() as checkout:
            try:
                if isinstance(call, tool.StopJob):
                    return await self._use_job(checkout, call)
                return await self._use_files(checkout, call)
            except ToolError as error:
                mistake = error
            except OSError as error:
                mistake = ToolError(f"{error.strerror}.")
                await checkout.undo()
        # Raised only now, so that the directory is released and not abandoned.
        raise mistake

    async def _use_job(self, checkout: Checkout, call: tool.StopJob) -> str:
        said = await jobs.use(
            checkout, call, self.agent.timeout - self.cursor.seconds if self.agent.timeout else math.inf
        )
        kept = await self._keep(checkout)
        self.cursor = self.cursor.with_dropped(kept.dropped)
        return said

    async def _use_files(self, checkout: Checkout, call: Input) -> str:
        assert isinstance(call, tool.ReadFile | tool.ListFiles | tool.WriteFile | tool.EditFile)
        worktree = checkout.directory.worktree
        path = paths.resolve(worktree.folder, call.path)
        if isinstance(call, tool.ReadFile):
            return await asyncio.to_thread(files.read_file, worktree.folder / path, call)
        if isinstance(call, tool.Search):
            return await search.search(worktree.git, path, call)
        if isinstance(call, tool.ListFiles):
            return await search.list_files(worktree.git, path, call)
        if not may_write(self.agent.permissions, path):
            raise ToolError(f"Your role may not change {call.path}.")
        if matcher(self.effect.config.environment.protect)(path):
            self.cursor = self.cursor.with_dropped([path])
            raise ToolError(catalog.note("protected", path=call.path))
        if isinstance(call, tool.WriteFile):
            said = await asyncio.to_thread(files.write_file, worktree.folder / path, call)
        else:
            said = await asyncio.to_thread(files.edit_file, worktree.folder / path, call)
        before = checkout.workspace
        kept = await self._keep(checkout, path)
        if kept.undone_notes:
            self.cursor = self.cursor.with_dropped([path])
            raise ToolError(f"{call.path} is as it was.")
        if checkout.workspace == before and not await worktree.git.paths(
            "ls-files", "-z", "--", f":(literal){path}"
        ):
            self.notes.append(catalog.note("ignored_write", path=call.path))
            self.cursor = self.cursor.with_dropped([path])
        return said

    async def _keep(self, checkout: Checkout, only: str = "") -> Kept:
        protect = self.effect.config.environment.protect
        kept = await checkout.keep(self.agent.permissions, self.effect.facts, only, protect)
        self.notes += kept.notes
        return kept

    async def _bash(self, call: tool.Bash) -> str | Stop:
        permissions = self.agent.permissions
        contained = is_contained(self.worker, permissions.network)
        policy = policy_for(self.agent.on_interrupt, contained=contained)
        match await interruption(self.worker, self.effect.key, policy):
            case "report":
                raise ToolError(catalog.note("interrupted"))
            case "ask":
                return Stop(kind="interrupted", text=preview(call.command, 500))
        self.notes += await jobs.ensure_servers(self.effect)
        async with self.open_checkout(for_command=True) as checkout:
            failure = await checkout.set_up()
            if failure:
                self.notes.append(catalog.note("setup_failed", result=failure))
            notes, failure = await checkout.start_processes(permissions.network)
            self.notes += [*notes, *filter(None, [failure])]
            await record_start(self.worker, self.effect.key, self.effect.input.ticket.run, policy)
            said, is_error = await self._run_command(checkout, call)
            kept = await self._keep(checkout)
        self.cursor = self.cursor.with_dropped(kept.dropped)
        if is_error:
            raise ToolError(said)
        return said

    async def _run_command(self, checkout: Checkout, call: tool.Bash) -> tuple[str, bool]:
        permissions = self.agent.permissions
        if call.background:
            name = f"job-{self.cursor.turn}" + (f".{self.index + 1}" if self.index else "")
            try:
                return await jobs.start(checkout, name, call.command, permissions), False
            except ToolError as mistake:
                return str(mistake), True
        outcome = await checkout.run(call.command, permissions, self.effect.timeouts(call.timeout))
        return f"{outcome.output.rstrip()}\n[{outcome.describe()}]".lstrip("\n"), outcome.ending != "exited"

    @contextlib.asynccontextmanager
    async def open_checkout(self, for_command: bool = False) -> AsyncIterator[Checkout]:
        """A read-only role gets its copy with its first command, and its file tools then use that too."""
        directories = self.effect.directories
        read_only = self.agent.permissions.access == "read"
        purpose: Purpose = "copy" if read_only and (for_command or directories.exists("copy")) else "agent"
        seen = self.cursor.place.directory
        async with directories.open(purpose, self.cursor.workspace) as checkout:
            if seen and seen != checkout.directory.id and not read_only:
                self.notes.append(catalog.note("rebuilt"))
            lost = [name for name in self.cursor.place.jobs if name not in checkout.place.jobs]
            if lost:
                self.notes.append(catalog.note("jobs_lost", jobs=listing(lost)))
            if checkout.occupant and checkout.occupant.session.jobs:
                # They may have written since the last call.
                kept = await self._keep(checkout)
                self.cursor = self.cursor.with_dropped(kept.dropped)
            yield checkout
            self.cursor = self.cursor.but(workspace=checkout.workspace, place=checkout.place)

    def _count_repeats(self, call: Message, said: str) -> None:
        tree = snapshot_of(self.cursor.workspace).tree
        echo = digest(call["name"], call["input"], without_times(said[-50_000:]), tree)[:12]
        self.cursor = self.cursor.but(
            echo=echo, repeats=self.cursor.repeats + 1 if echo == self.cursor.echo else 1
        )
        repeats_left = self.agent.max_repeats - self.cursor.repeats
        if self.cursor.repeats > 1 and 0 < repeats_left <= _WARN_WITHIN:
            self.notes.append(catalog.note("repeating", count=self.cursor.repeats))

    def _submit(self, call: Message) -> str:
        if self._outranked():
            raise ToolError(catalog.note("submit_outranked"))
        issues = structured_output.accept(
            structured_output.submitted(call["input"]), self.agent.output or {}
        )[1]
        if issues:
            raise ToolError(
                catalog.note("submit_invalid", issues=json.dumps(issues, indent=1, ensure_ascii=False))
            )
        return catalog.note("submitted")

    def _outranked(self) -> bool:
        return any(call["name"] in ("report_blocker", "ask_user") for call in self.calls)

    def conclude(self) -> Stop | None:
        """Whether the reply, now that all of its calls have results, ends the attempt."""
        answers = (message["content"][0] for message in self.effect.conversation[self.reply + 1 :])
        for call, answer in zip(self.calls, answers, strict=True):
            if call["name"] == "report_blocker" and not answer.get("is_error"):
                return Stop(kind="blocked", text=call["input"]["reason"])
        submissions = [call for call in self.calls if call["name"] == "submit"]
        if self.agent.output is None or not submissions or self._outranked():
            return None
        judged = [
            structured_output.accept(structured_output.submitted(call["input"]), self.agent.output)
            for call in submissions
        ]
        valid = [value for value, issues in judged if not issues]
        if valid:
            return structured_output.done(valid[-1], self.effect.facts)
        self.cursor, stop = structured_output.repair(self.cursor, judged[-1][1])
        return stop
