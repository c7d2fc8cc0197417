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
from towpath.activities.agent.playback import Player
from towpath.activities.agent.provider import messages
from towpath.activities.agent.provider.keep_cache import CacheKeeper
from towpath.activities.agent.tools import (
    browser,
    files,
    jobs,
    long_results,
    nested_instructions,
    paths,
    results,
    search,
)
from towpath.activities.agent.tools import declarations as tool
from towpath.activities.agent.tools.declarations import ToolError
from towpath.activities.agent.tools.outside_call import call_outside_tool
from towpath.activities.agent.tools.results import ToolResult
from towpath.activities.runtime.interruption import interruption, is_contained, policy_for, record_start
from towpath.activities.workspace.checkout import Checkout, may_write
from towpath.activities.workspace.directory_cache import Purpose
from towpath.activities.workspace.grants import secrets_of
from towpath.activities.workspace.kept import Kept
from towpath.activities.workspace.patterns import matcher
from towpath.activities.workspace.sandbox.output import redact
from towpath.contracts.base import Input, digest, digest_bytes
from towpath.contracts.errors import explain
from towpath.contracts.roles import McpTool
from towpath.contracts.run.agent import AgentResult, Cursor, Stop
from towpath.contracts.run.failure_signatures import without_times
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import listing, preview, suggest
from towpath.store.facts import Message

M = TypeVar("M", bound=Input)
Answer = str | ToolResult | Stop
_WARN_WITHIN = 2
_GIVE_NO_TIMES = ("read_file", "list_files", "search")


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
        player = await Player.of(self.effect) if self.cursor.played else None
        if player and self._is_not_repeated(call, player):
            return await self._go_on(await self._recorded(call, player))
        if self.effect.config.checks_follow:
            self.effect.directories.prepare_for_checks(self.cursor.workspace)
        cache = CacheKeeper(self.effect)
        async with cache.keeping():
            result = await self._answer_or_mistake(call)
        self.cursor = self.cursor.but(cached_at=cache.cached_at)
        if isinstance(result, Stop):
            return self.effect.hand_back(result)
        self._count_repeats(call, result)
        message = await self._message(call, result)
        if player:
            await player.compare(self.index, call["name"], message)
        return await self._go_on(message)

    def _is_not_repeated(self, call: Message, player: Player) -> bool:
        """A rerun pays no helper, asks nobody twice, and acts outside only if it was asked to."""
        outside = self.outside(call)
        if outside:
            return not (player.asked.effects or (outside.read_only and not outside.approval))
        if call["name"] in ("bash", "browse", "read_job", "stop_job"):
            return self.agent.permissions.network is True and not player.asked.effects
        return call["name"] == "delegate" or (
            call["name"] == "ask_user" and player.result(self.index) is not None
        )

    async def _recorded(self, call: Message, player: Player) -> Message:
        recorded = player.result(self.index)
        tree = snapshot_of(self.cursor.workspace).tree
        if recorded and recorded.before == recorded.after:
            return recorded.message
        if recorded and snapshot_of(recorded.before).tree == tree:
            self.cursor = self.cursor.but(workspace=recorded.after)
            return recorded.message
        await player.diverge(
            f"{call['name']} was not repeated, and the recording has no result for these files"
        )
        return messages.tool_result(call, catalog.note("not_repeated"), True)

    async def _go_on(self, result: Message) -> AgentResult:
        self.effect.say(result)
        later = self.calls[self.index + 1 :]
        if later:
            return await self.effect.commit(self.moved().but(pending=tool.pending_call(later[0])))
        stop = self.conclude()
        return await self.effect.commit(self.moved().but(pending=None), stop)

    async def _answer_or_mistake(self, call: Message) -> ToolResult | Stop:
        try:
            answer = await self.answer(call)
        except ToolError as mistake:
            return ToolResult(str(mistake), failed=True)
        return ToolResult(answer) if isinstance(answer, str) else answer

    async def _message(self, call: Message, result: ToolResult) -> Message:
        effect = self.effect
        earlier = effect.conversation[self.reply + 1 :]
        room = results.room_for_text(earlier, effect.window)
        text = long_results.shorten(redact(result.text, self._secrets), effect.facts, room)
        images, sizes = await results.images_to_show(result.images, earlier, effect.model_facts.reads_images)
        lines = [text, *sizes, *self.notes, *await nested_instructions.for_call(effect, call)]
        return messages.tool_result(call, "\n".join(filter(None, lines)), result.failed, images)

    @property
    def _secrets(self) -> dict[str, str]:
        return secrets_of(self.worker.settings, self.effect.config.environment)

    def moved(self) -> Cursor:
        return self.cursor

    async def answer(self, call: Message) -> Answer:
        if call["name"] == "submit" and self.agent.output is not None:
            return self._submit(call)
        offered = [declared["name"] for declared in self.effect.conversation[0]["tools"]]
        if call["name"] in ("write_file", "edit_file") and call["name"] not in offered:
            raise ToolError("Your role is read-only, so it cannot change files.")
        if call["name"] not in offered:
            raise ToolError(f'There is no tool "{preview(call["name"])}"; {suggest(call["name"], offered)}')
        outside = self.outside(call)
        if outside:
            lasting_key = self.effect.input.cursor.but(answer=None).key(self.effect.input.ticket)
            return await call_outside_tool(
                self.effect, self.effect.key, lasting_key, self.cursor, outside, call["input"]
            )
        return await self._dispatch(self.parse(call, tool.ARGUMENTS[call["name"]]))

    def outside(self, call: Message) -> McpTool | None:
        return next((tool for tool in self.agent.outside if tool.name == call["name"]), None)

    def parse(self, call: Message, kind: type[M]) -> M:
        try:
            return kind.model_validate(call["input"])
        except ValidationError as invalid:
            raise ToolError(f"Bad arguments for {call['name']}: {explain(invalid)}") from None

    async def _dispatch(self, call: Input) -> Answer:
        match call:
            case tool.AskUser():
                return self.cursor.answer or Stop(kind="question", text=call.question, options=call.options)
            case tool.ReportBlocker():
                return catalog.note("blocker_recorded")
            case tool.ReadToolOutput():
                return await long_results.read_tool_output(self.worker.store, self.effect.facts.family, call)
            case tool.Bash() | tool.Browse():
                return await self._in_sandbox(call)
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

    async def _use_files(self, checkout: Checkout, call: Input) -> Answer:
        assert isinstance(call, tool.ReadFile | tool.ListFiles | tool.WriteFile | tool.EditFile)
        worktree = checkout.directory.worktree
        path = paths.resolve(worktree.folder, call.path)
        if isinstance(call, tool.ReadFile):
            return await asyncio.to_thread(files.read_file, worktree.folder / path, call)
        if isinstance(call, tool.Search):
            return await search.search(worktree.git, worktree.folder, path, call)
        if isinstance(call, tool.ListFiles):
            return await search.list_files(worktree.git, path, call)
        if not may_write(self.agent.permissions, path):
            raise ToolError(f"Your role may not change {call.path}.")
        if matcher(self.effect.config.environment.protect)(path):
            self.cursor = self.cursor.with_dropped([path])
            raise ToolError(catalog.note("protected", path=call.path))
        if isinstance(call, tool.WriteFile):
            said = await asyncio.to_thread(files.write_file, worktree.folder / path, call, self._secrets)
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

    async def _in_sandbox(self, call: tool.Bash | tool.Browse) -> Answer:
        permissions = self.agent.permissions
        contained = is_contained(self.worker, permissions.network)
        policy = policy_for(self.agent.on_interrupt, contained=contained)
        match await interruption(self.worker, self.effect.key, policy):
            case "report":
                raise ToolError(catalog.note("interrupted"))
            case "ask":
                return Stop(
                    kind="interrupted",
                    text=preview(call.command if isinstance(call, tool.Bash) else call.url, 500),
                )
        self.notes += await jobs.ensure_servers(self.effect)
        async with self.open_checkout(for_command=True) as checkout:
            failure = await checkout.set_up()
            if failure:
                self.notes.append(catalog.note("setup_failed", result=failure))
            notes, failure = await checkout.start_processes(permissions.network)
            self.notes += [*notes, *filter(None, [failure])]
            await record_start(self.worker, self.effect.key, self.effect.input.ticket.run, policy)
            result = await self._run_command(checkout, call)
            kept = await self._keep(checkout)
        self.cursor = self.cursor.with_dropped(kept.dropped)
        return result

    async def _run_command(self, checkout: Checkout, call: tool.Bash | tool.Browse) -> ToolResult:
        permissions = self.agent.permissions
        place = f"{self.cursor.turn}.{self.index + 1}" if self.index else str(self.cursor.turn)
        if isinstance(call, tool.Browse):
            return await browser.browse(self.effect, checkout, call, f"turn-{place}")
        if call.background:
            try:
                return ToolResult(await jobs.start(checkout, f"job-{place}", call.command, permissions))
            except ToolError as mistake:
                return ToolResult(str(mistake), failed=True)
        outcome = await checkout.run(call.command, permissions, self.effect.timeouts(call.timeout))
        text = f"{outcome.output.rstrip()}\n[{outcome.describe()}]".lstrip("\n")
        return ToolResult(text, failed=outcome.ending != "exited")

    @contextlib.asynccontextmanager
    async def open_checkout(self, for_command: bool = False) -> AsyncIterator[Checkout]:
        """A read-only role gets its copy with its first command, and its file tools then use that too."""
        directories = self.effect.directories
        read_only = self.agent.permissions.access == "read"
        # A helper stays out of the agents' directory, where the attempt that it works for may have jobs.
        has_copy = for_command or bool(directories.parent) or directories.exists("copy")
        purpose: Purpose = "copy" if read_only and has_copy else "agent"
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

    def _count_repeats(self, call: Message, result: ToolResult) -> None:
        tree = snapshot_of(self.cursor.workspace).tree
        said = result.text[-50_000:]
        if call["name"] not in _GIVE_NO_TIMES:
            said = without_times(said)
        echo = digest(call["name"], call["input"], said, tree, *map(digest_bytes, result.images))[:12]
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
