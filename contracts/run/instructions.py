"""What a repository says to agents, and where they work, as admission found those."""

from towpath.contracts.base import Model


class InstructionFolder(Model):
    """A folder with instructions of its own, which are read once an agent enters it."""

    repo: str
    commit: str
    path: str
    """Inside that repository."""


class Instructions(Model):
    text: str = ""
    """For the system prompt."""
    folders: dict[str, InstructionFolder] = {}
    """By their paths in the workspace."""
