"""Finding secrets in changed files: those that the worker knows, and credentials with a recognisable form."""

import asyncio
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from towpath import catalog
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.packages.url_secrets import registry_secrets
from towpath.activities.workspace.patterns import matcher
from towpath.activities.workspace.sandbox.output import is_masked
from towpath.contracts import limits
from towpath.language.credentials import find_secrets

_SHORTEST = 8
_WINDOW = 2 * limits.MIB
_OVERLAP = 64 * limits.KIB
_OWN_PREFIXES = ("ANTHROPIC_", "OPENAI_", "GEMINI_", "AWS_", "GITHUB_", "GH_", "TEMPORAL_", "TOWPATH_")
_URL_LOGIN = re.compile(r"://([^/@:\s]*)(?::([^/@\s]+))?@")
_WORD = re.compile(r"[a-z]{1,10}")
"""A password such as `postgres` protects nothing, and ordinary code is full of it."""
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{16,}")


def known_secrets(settings: WorkerSettings, environment: Mapping[str, str]) -> dict[str, str]:
    """Give the secret values among the worker's variables, each with its variable's name.

    A passed variable such as NODE_ENV is no secret, so a value counts only if it or its name looks like one.
    """
    passed = {
        *settings.pass_env,
        *(name for server in settings.mcp_servers.values() for name in server.pass_env),
    }
    secrets: dict[str, str] = {}
    for name, value in environment.items():
        if name not in passed and name not in settings.key_variables and not name.startswith(_OWN_PREFIXES):
            continue
        for user, password in _URL_LOGIN.findall(value):
            if password or _RANDOM.fullmatch(user):
                secrets[unquote(password or user)] = name
        named = name in settings.key_variables or re.search(catalog.table("credentials")["secret_name"], name)
        is_place = value.startswith(("/", "~/", "http://", "https://"))
        if (named and not is_place) or (name in passed and _RANDOM.fullmatch(value)):
            secrets[value] = name
    return {
        value: name
        for value, name in secrets.items()
        if len(value) >= _SHORTEST and not _WORD.fullmatch(value)
    }


def is_harmless(name: str, value: str) -> bool:
    """Tell a passed variable that is surely no secret, such as NODE_ENV=production."""
    return not (is_masked(value) or re.search(catalog.table("credentials")["secret_name"], name))


class SecretScan:
    def __init__(self, settings: WorkerSettings, snapshots: Snapshots, allowed: list[str]) -> None:
        self._known = known_secrets(settings, os.environ) | registry_secrets()
        self._snapshots = snapshots
        self._is_allowed = matcher(allowed)
        self._masks: dict[bytes, str] = {}

    def forbid_masks(self, passed: Mapping[str, str]) -> None:
        """Also look for the masks that stand for these variables in what a model sees, since it may copy them."""
        for name, value in passed.items():
            if is_masked(value):
                self._masks[f"[${name}]".encode()] = (
                    f"[${name}], which is only a mask for that variable's value"
                )

    async def in_files(self, folder: Path, paths: list[str]) -> dict[str, str]:
        """Say what secret each of the files holds, if it holds one that the base does not."""

        def scan() -> dict[str, dict[bytes, str]]:
            found: dict[str, dict[bytes, str]] = {path: {} for path in paths}
            for path in paths:
                for window in _windows(folder / path):
                    found[path] |= self._find(path, window)
            return found

        return await self._new(await asyncio.to_thread(scan))

    async def in_blobs(self, blobs: Mapping[str, bytes]) -> dict[str, str]:
        def scan() -> dict[str, dict[bytes, str]]:
            return {path: self._find(path, content) for path, content in blobs.items()}

        return await self._new(await asyncio.to_thread(scan))

    def masked(self, text: str) -> str:
        for kind, line in list(find_secrets(text.encode(errors="replace"), self._known)):
            text = text.replace(line.decode(errors="replace"), f"[{kind}]")
        return text

    def _find(self, path: str, content: bytes) -> dict[bytes, str]:
        found = find_secrets(os.fsencode(path) + b"\n" + content, self._known, not self._is_allowed(path))
        masks = {mask: kind for mask, kind in self._masks.items() if mask in content}
        return masks | {line: kind for kind, line in found}

    async def _new(self, found: dict[str, dict[bytes, str]]) -> dict[str, str]:
        lines = {line for secrets in found.values() for line in secrets}
        if not lines:
            return {}
        # They go through stdin, because a command line can be read by other users.
        search = ("grep", "--text", "-hoF", "-f", "-", self._snapshots.source.base)
        old = set((await self._snapshots.git.run(*search, stdin=b"\n".join(lines))).stdout.splitlines())
        return {
            path: kind for path, secrets in found.items() for line, kind in secrets.items() if line not in old
        }


def _windows(file: Path) -> Iterator[bytes]:
    """Read a file in parts, which overlap by more than any secret's length."""
    if file.is_symlink():
        yield os.fsencode(os.readlink(file))
        return
    with file.open("rb") as stream:
        window = stream.read(_WINDOW)
        yield window
        while more := stream.read(_WINDOW):
            window = window[-_OVERLAP:] + more
            yield window
