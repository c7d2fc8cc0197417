"""What a tool is given for one call: the agent, its place in the conversation, and its files."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.provider import messages
from towpath.activities.connections.tool_result import ToolError, ToolResult
from towpath.activities.run.interruption import interruption, is_contained, policy_for, record_start
from towpath.activities.workspace import unadded
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.directory_cache import Purpose
from towpath.activities.workspace.grants import secrets_of
from towpath.activities.workspace.kept import Kept
from towpath.activities.workspace.machine_trouble import trouble_in
from towpath.contracts.run.agent import Stop
from towpath.contracts.text import listing, preview


class ToolUse:
    def __init__(self, effect: EffectBuilder) -> None:
        self.effect = effect
        self.worker = effect.worker
        self.agent = effect.config.agent
        self.cursor = effect.input.cursor
        self.notes: list[str] = []
        """What the model is told after the tool's own result."""
        self.written: list[str] = []
        self._may_have_ignored_files = False
        self.reply = messages.last_reply(effect.conversation)
        self.calls = messages.calls_in(effect.conversation[self.reply])
        self.index = len(effect.conversation) - self.reply - 1
        self.call = self.calls[self.index]

    @property
    def secrets(self) -> dict[str, str]:
        return secrets_of(self.worker.settings, self.effect.config.environment)

    @property
    def position(self) -> str:
        """The turn, with the call's number if it is not the first. Jobs and screenshots are named by this."""
        if self.index:
            return f"{self.cursor.turn}.{self.index + 1}"
        return str(self.cursor.turn)

    @contextlib.asynccontextmanager
    async def files(self) -> AsyncIterator[Checkout]:
        """Open the agent's files for a tool that runs no command."""
        async with self._checkout(for_command=False) as checkout:
            try:
                yield checkout
                return
            except ToolError as error:
                mistake = error
            except OSError as error:
                if trouble_in(error):
                    raise
                mistake = ToolError(f"{error.strerror}.")
                await checkout.undo()
        # A directory that is left by an exception is never used again, so the mistake is raised only now.
        raise mistake

    async def in_sandbox(
        self, what: str, work: Callable[[Checkout], Awaitable[ToolResult]]
    ) -> ToolResult | Stop:
        """Set the directory up, do the work, and keep what it changed. `what` names the work if it was cut off."""
        network = self.agent.permissions.network
        policy = policy_for(self.agent.on_interrupt, contained=is_contained(self.worker, network))
        match await interruption(self.worker, self.effect.key, policy):
            case "report":
                raise ToolError(catalog.note("interrupted"))
            case "ask":
                return Stop(kind="interrupted", text=preview(what, 500))
        self.notes += await self.effect.ensure_servers()
        async with self._checkout(for_command=True) as checkout:
            failure = await checkout.set_up()
            if failure:
                self.notes.append(catalog.note("setup_failed", result=failure))
            notes, failure = await checkout.start_processes(network)
            self.notes += notes
            if failure:
                self.notes.append(failure)
            await record_start(self.worker, self.effect.key, self.effect.input.ticket.run, policy)
            result = await work(checkout)
            await self.keep(checkout)
        return result

    async def keep(self, checkout: Checkout, only: str = "") -> Kept:
        """Snapshot what was written, and note what had to be undone. `only` is the one file that was written."""
        protect = self.effect.config.environment.protect
        kept = await checkout.keep(self.agent.permissions, self.effect.facts, only, protect)
        # Finding ignored files takes a walk of the whole tree, which an edit of one of the snapshot's files can skip.
        if kept.written != [only] or only.rpartition("/")[2] == ".gitignore":
            self._may_have_ignored_files = True
        self.written += kept.written
        self.notes += kept.notes
        self.cursor = self.cursor.with_dropped([] if only else kept.dropped, kept.written)
        return kept

    @contextlib.asynccontextmanager
    async def _checkout(self, for_command: bool) -> AsyncIterator[Checkout]:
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
            if seen != checkout.directory.id:
                await unadded.put_back(checkout, self.worker.store, self.cursor.unadded)
            running = self.worker.place_of(checkout).jobs
            lost = [name for name in self.cursor.place.jobs if name not in running]
            if lost:
                self.notes.append(catalog.note("jobs_lost", jobs=listing(lost)))
            if checkout.occupant and checkout.occupant.session.jobs:
                # They may have written since the last call.
                await self.keep(checkout)
            yield checkout
            if self._may_have_ignored_files:
                self.cursor = await self.effect.with_unadded(self.cursor, checkout)
            self.cursor = self.cursor.but(workspace=checkout.workspace, place=self.worker.place_of(checkout))
