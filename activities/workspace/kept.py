"""What became of one write, as the writer is told."""

from dataclasses import dataclass, field

from towpath import catalog
from towpath.activities.workspace.git.left_out import LeftOut
from towpath.contracts.text import listing, preview


@dataclass(frozen=True)
class Kept:
    denied: list[str] = field(default_factory=list)
    """Paths that were undone because the role, or the run's package scope, does not allow them."""
    protected: list[str] = field(default_factory=list)
    secrets: dict[str, str] = field(default_factory=dict)
    """The secret for which each of these paths was undone."""
    too_large: str = ""
    """Why all of the write was undone, if it was."""
    left_out: LeftOut = field(default_factory=dict)
    """What is in the snapshot, but cannot be delivered."""
    written: list[str] = field(default_factory=list)

    @property
    def loss(self) -> str:
        """Why changes that the writer was entitled to make are gone, or empty if none is."""
        return self.too_large or "; ".join(self._secrets)

    @property
    def dropped(self) -> list[str]:
        """Name what was undone, for the run's notices."""
        return [self.too_large] if self.too_large else [*self.protected, *self.secrets]

    @property
    def _secrets(self) -> list[str]:
        return [f"{preview(path)} holds {kind}" for path, kind in list(self.secrets.items())[:10]]

    @property
    def undone_notes(self) -> list[str]:
        notes = []
        if self.denied:
            notes.append(catalog.note("undone", paths=listing(self.denied)))
        if self.protected:
            notes.append(catalog.note("protected_undone", paths=listing(self.protected)))
        if self.secrets:
            notes.append(catalog.note("secret_undone", reasons="; ".join(self._secrets)))
        if self.too_large:
            notes.append(catalog.note("too_large", reason=self.too_large))
        return notes

    @property
    def notes(self) -> list[str]:
        undeliverable = [
            catalog.note("undeliverable", reason=reason, paths=listing(paths))
            for reason, paths in self.left_out.items()
        ]
        return [*self.undone_notes, *undeliverable]
