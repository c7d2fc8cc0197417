"""All that a worker lends to its activities."""

from dataclasses import dataclass, field

from towpath.activities.agent.provider.clients import Clients
from towpath.activities.agent.tools.mcp_sessions import Servers
from towpath.activities.runtime.in_flight import Flights
from towpath.activities.runtime.settings import Policy
from towpath.activities.runtime.timeouts import Clock
from towpath.activities.workspace.directory_cache import Directories
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.sandbox.process import Sandbox
from towpath.contracts.run.workspace import Source
from towpath.store import Store


@dataclass
class Host:
    policy: Policy
    store: Store
    sandbox: Sandbox
    queue: str
    """The task queue of the workers that share this home, and so its directories."""
    clock: Clock = field(default_factory=Clock)
    flights: Flights = field(default_factory=Flights)
    clients: Clients = field(init=False)
    servers: Servers = field(init=False)
    directories: Directories = field(init=False)

    def __post_init__(self) -> None:
        self.clients = Clients(self.policy)
        self.servers = Servers(self.policy)
        self.directories = Directories(self.policy.home / "workspaces")

    def snapshots(self, source: Source) -> Snapshots:
        return Snapshots(self.policy.home, source, self.store)
