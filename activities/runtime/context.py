"""What a worker gives to every activity."""

import os
from dataclasses import dataclass, field

from towpath.activities.agent.provider.clients import Clients
from towpath.activities.agent.tools.functions import FunctionTool
from towpath.activities.agent.tools.mcp_sessions import McpSessions
from towpath.activities.runtime.in_flight import InFlight
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.template_pool import TemplatePool
from towpath.activities.runtime.timeouts import Clock
from towpath.activities.workspace.directory_cache import DirectoryCache
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.machine import Machine
from towpath.activities.workspace.sandbox.protocol import Sandbox
from towpath.contracts.run.workspace import Source
from towpath.store import Store


@dataclass
class WorkerContext:
    machine: Machine
    store: Store
    shared_queue: str
    """The task queue that all of the workers serve."""
    queue: str
    """The task queue of the workers that share this home, and so its directories."""
    functions: dict[str, FunctionTool] = field(default_factory=dict)
    templates: TemplatePool = field(default_factory=TemplatePool)
    in_flight: InFlight = field(default_factory=InFlight)
    clients: Clients = field(init=False)
    mcp: McpSessions = field(init=False)
    directories: DirectoryCache = field(init=False)

    def __post_init__(self) -> None:
        self.settings: WorkerSettings = self.machine.settings
        self.sandbox: Sandbox = self.machine.sandbox
        self.clock: Clock = self.machine.clock
        self.clients = Clients(self.settings)
        self.mcp = McpSessions(self.settings)
        self.directories = DirectoryCache(self.settings.home / "workspaces")

    @property
    def process_queue(self) -> str:
        """The task queue that only this process serves."""
        return f"{self.queue}#{os.getpid()}"

    def snapshots(self, source: Source) -> Snapshots:
        return Snapshots(self.settings.home, source, self.store)
