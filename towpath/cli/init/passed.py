"""What `init` has seen pass in a repository, kept so that the next `init` goes on from there."""

import contextlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from towpath.activities.workspace.sandbox.command import Ran
from towpath.contracts.base import digest


class Timed(BaseModel):
    ran: Ran
    seconds: float = 0


class _Saved(BaseModel):
    trials: dict[str, Timed] = {}
    text: str | None = None


class Passed:
    def __init__(self, home: Path, file: Path) -> None:
        self._file = file
        self._path = home / "init" / f"{digest(str(file))}.json"
        self._saved = _Saved()
        with contextlib.suppress(OSError, ValidationError):
            self._saved = _Saved.model_validate_json(self._path.read_bytes())

    @property
    def file_is_ours(self) -> bool:
        """Whether the project's file is as an `init` left it that did not come to a good end."""
        return self._saved.text is not None and self._file.read_bytes() == self._saved.text.encode()

    def get(self, key: str) -> Timed | None:
        return self._saved.trials.get(key)

    def add(self, key: str, trial: Timed) -> None:
        self._saved.trials[key] = trial
        self._save()

    def write_file(self, text: str) -> None:
        self._file.write_bytes(text.encode())
        self._saved.text = text
        self._save()

    def forget(self) -> None:
        self._saved = _Saved()
        self._path.unlink(missing_ok=True)

    def _save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._path.write_text(self._saved.model_dump_json(), encoding="utf-8")
