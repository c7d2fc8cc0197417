"""What a worker gives to every activity."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from towpath.activities.connections.clients import Clients
from towpath.activities.connections.functions import FunctionTool
from towpath.activities.connections.mcp_sessions import McpSessions
from towpath.activities.runtime.template_pool import TemplatePool
from towpath.activities.workspace.checkout import Checkout
from towpath.activities.workspace.machine import Machine
from towpath.contracts.pipeline.definition import RunKindName
from towpath.contracts.pipeline.steps import Step
from towpath.contracts.roles import Agent
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.workspace import Place
from towpath.contracts.state import Kind
from towpath.contracts.temporal.activity_stubs import OpenRequest
from towpath.store import Store


async def _do_nothing(*_: object) -> None:
    return None


@dataclass(frozen=True)
class RunKind:
    """All that differs between the kinds of run, which one interpreter drives.

    `workers/run_kinds.py` fills these in. That is how the core reaches planning and evaluations, which lie above it,
    and why the types of the higher layers are given as `Any`.
    """

    admit: Callable[["WorkerContext", OpenRequest, Any], Awaitable[Any]]
    """Turns a request of this kind into an `Admission`."""
    tools: Callable[[Agent], list[dict[str, Any]]]
    """Declares the tools of a helper that works as an agent of this kind."""
    tool_call: Callable[[Any], Any]
    """Makes the `ToolCall` for an `EffectBuilder`."""
    shown_as: Kind = "pipeline"
    handlers: Mapping[str, Callable[[Any, Any], Awaitable[Any]]] = field(default_factory=dict)
    """The steps that have a `StepHandler` of their own, by path."""
    runs_commands: bool = True
    why_no_branch: str = ""
    """Why a run of this kind delivers no branch. It is empty if the run does."""
    why_skipped: Callable[[Step], str | None] = lambda _: None
    on_end: Callable[["WorkerContext", FoldedJournal], Awaitable[None]] = _do_nothing


@dataclass
class WorkerContext:
    machine: Machine
    store: Store
    shared_queue: str
    """The task queue that all of the workers serve."""
    queue: str
    """The task queue of the workers that share this home, and so its directories."""
    kinds: Mapping[RunKindName, RunKind]
    functions: dict[str, FunctionTool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.settings = self.machine.settings
        self.sandbox = self.machine.sandbox
        self.clock = self.machine.clock
        self.in_flight = self.machine.in_flight
        self.directories = self.machine.directories
        self.snapshots = self.machine.snapshots
        self.templates = TemplatePool()
        self.clients = Clients(self.settings)
        self.mcp = McpSessions(self.settings)

    @property
    def process_queue(self) -> str:
        """The task queue that only this process serves."""
        return f"{self.queue}#{os.getpid()}"

    def place_of(self, checkout: Checkout) -> Place:
        """Say where an attempt's next activities should go. Its jobs live in one process, and its files in one home."""
        session = checkout.occupant.session if checkout.occupant else None
        servers = self.directories.occupants.servers(checkout.run_id, checkout.attempt)
        has_jobs = bool(servers or (session and session.jobs))
        return Place(
            queue=self.process_queue if has_jobs else self.queue,
            directory=checkout.directory.id,
            jobs=session.background if session else [],
        )
