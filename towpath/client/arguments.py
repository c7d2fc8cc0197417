"""From a caller's arguments to a request."""

import os
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict

from towpath.client.transport import translated
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.money import Budget
from towpath.contracts.names import check_run_id, is_url
from towpath.contracts.requests import PipelineFile, StartRequest
from towpath.contracts.text import preview

Cost = float | Literal["unlimited"] | None


class Options(TypedDict, total=False):
    """What every way to start work takes."""

    credential: str | None
    labels: Mapping[str, str]
    priority: int | None
    tenant: str | None


def run_id(given: str) -> str:
    try:
        return check_run_id(given)
    except ValueError as unsafe:
        raise InvalidInput(f'"{preview(given, 60)}": {unsafe}') from None


def new_run_id(task: str) -> str:
    words = re.findall("[a-z0-9]+", task[:200].lower())[:4]
    return f"{'-'.join(words)[:32].strip('-') or 'run'}-{secrets.token_hex(3)}"


def request_id(given: str | None) -> str:
    return secrets.token_hex(8) if given is None else given


def repo(given: str | os.PathLike[str]) -> str:
    """Make a local path absolute, because the worker does not share the caller's working directory."""
    text = os.fspath(given)
    return text if not text or is_url(text) else os.path.abspath(os.path.expanduser(text))


def names_a_file(given: str | os.PathLike[str]) -> bool:
    return not isinstance(given, str) or "/" in given or given.lower().endswith((".yaml", ".yml", ".json"))


def read_file(path: str | os.PathLike[str], code: str = "unknown_pipeline") -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "that is no path"
        raise InvalidInput(f"cannot read {preview(str(path), 300)}: {reason}", code) from None


def pipeline(given: str | os.PathLike[str]) -> str | PipelineFile:
    """A file is read here and travels with the request; a name is looked up by the worker."""
    if not names_a_file(given):
        return os.fspath(given)
    from towpath.language.document import decode

    name = Path(given).name[-limits.NAME :]
    return PipelineFile.of(name, decode(name, read_file(given)))


def start_request(name_or_file: str | os.PathLike[str], **given: Any) -> StartRequest:
    budget = {name: given.pop(name) for name in Budget.model_fields}
    repos = [
        repo(one) for one in (given["repo"] if isinstance(given["repo"], list | tuple) else [given["repo"]])
    ]
    with translated():
        return StartRequest(
            **given
            | {
                "pipeline": pipeline(name_or_file),
                "pipeline_path": os.path.abspath(os.path.expanduser(name_or_file))
                if names_a_file(name_or_file)
                else None,
                "repo": repos[0] if len(repos) == 1 else repos,
                "budget": Budget(**budget),
            }
        )
