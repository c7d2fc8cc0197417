"""What this computer has for running commands: its sandboxes, its registries and its clock."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.runtime.timeouts import Clock
from towpath.activities.workspace.packages.registries import Registries
from towpath.activities.workspace.sandbox.images import Images
from towpath.activities.workspace.sandbox.protocol import Sandbox
from towpath.contracts.roles import Network
from towpath.git import Git


@dataclass
class Host:
    settings: WorkerSettings
    sandbox: Sandbox
    """The sandbox of projects that have no image."""
    closed_ports: Callable[[], Collection[int]]
    """Gives the embedded Temporal's ports, which no command may reach."""

    def __post_init__(self) -> None:
        self.clock = Clock()
        self.registries = Registries(self.settings)
        self._images = Images(self.settings)

    async def sandbox_for(self, git: Git, base: str, image: str | None) -> Sandbox:
        return await self._images.sandbox(git, base, image) if image else self.sandbox

    def network_for_setup(self, wanted: Network) -> Network:
        if self.settings.network == "none":
            return False
        if wanted and self.settings.network == "packages":
            return "packages"
        return wanted
