"""A host with a place on its disk for workspaces. A worker has one, and so has `towpath init`."""

from dataclasses import dataclass
from pathlib import Path

from towpath.activities.runtime.in_flight import InFlight
from towpath.activities.workspace.directory_cache import DirectoryCache
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.host import Host
from towpath.contracts.run.workspace import Source
from towpath.store import Store


@dataclass
class Machine(Host):
    folder: Path
    """Where its mirrors, snapshots, directories and caches are kept."""
    store: Store | None
    """`init` has no database, so it can use only the snapshots that it has made itself."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.in_flight = InFlight()
        self.directories = DirectoryCache(self.folder / "workspaces", self.sandbox)

    def snapshots(self, source: Source) -> Snapshots:
        return Snapshots(self.folder, source, self.store)
