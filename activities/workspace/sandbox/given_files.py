"""Small files that the worker writes for commands to read."""

import uuid
from pathlib import Path

from towpath.contracts.base import digest


def given_file(home: Path, text: str) -> Path:
    """It is named by its content, so workers that share a home never disturb each other's."""
    file = home / "given" / digest(text)
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(uuid.uuid4().hex)
        draft.write_text(text, encoding="utf-8")
        draft.rename(file)
    return file
