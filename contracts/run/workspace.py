"""A workspace is a value: a snapshot for each repository."""

from towpath.contracts.base import Model, added_field


class Snapshot(Model):
    commit: str
    tree: str
    """The git tree. Evidence is bound to it, because equal trees hold equal files."""


Workspace = dict[str, Snapshot]

_REPO = "repo"


def workspace_of(snapshot: Snapshot) -> Workspace:
    return {_REPO: snapshot}


def snapshot_of(workspace: Workspace) -> Snapshot:
    return workspace[_REPO]


class Member(Model):
    """One repository of a run."""

    folder: str = ""
    repo: str
    base: str
    branch: str | None = None


class Filter(Model):
    """The commands of a git filter, as git's configuration has them. Any may be empty."""

    clean: str = ""
    smudge: str = ""
    process: str = ""


class Source(Model):
    """A repository as admission pinned it."""

    repo: str
    base: str
    origin: Snapshot
    """The base's files as a checkout has them, after line-ending rules and with submodules filled."""
    family: str
    """The first run of a line of forks. They share snapshots and conversations."""
    branch: str | None = None
    members: list[Member] = []
    """The repositories, if there are several. `repo` is then the first, and `base` holds each in a folder."""
    exclude: list[str] = []
    """Patterns for what is never committed."""
    ignored: list[str] = added_field([])
    """The ignore patterns besides the `.gitignore` files: for private files, and a local checkout's own."""
    ignores_private: bool = added_field(False)
    """False in a run that began before release 0.3.0, whose snapshots may hold private files."""
    filters: dict[str, Filter] = added_field({})
    """The git filters that the repository uses and the worker's operator allows, by name."""
    trusted_base: str | None = added_field(None)
    """Where `base` holds agents' or strangers' unmerged work, the last commit beneath it that holds none."""
    by_strangers: bool = added_field(False)
    """Whether `base` is, or stands on, the pull request of a fork."""
    sealed: bool = added_field(False)
    """The run is an evaluation's trial, so its commands see the objects of the base's history and no others."""

    @property
    def environment_base(self) -> str:
        """The commit from which the image is built, and whose `setup` may name registries."""
        return self.trusted_base or self.parts[0].base

    @property
    def parts(self) -> list[Member]:
        return self.members or [Member(repo=self.repo, base=self.base, branch=self.branch)]


class Place(Model):
    """Where a workspace's directory was last seen. This is only a hint, and nothing depends on it."""

    queue: str = ""
    directory: str = ""
    jobs: list[str] = added_field([])
    """The agent's background commands there, so that it can be told when they are lost."""
