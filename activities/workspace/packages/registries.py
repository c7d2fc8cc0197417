"""Which hosts are package registries, and the settings that send a command's package managers to them."""

import asyncio
import contextlib
import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2

from towpath import catalog
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.packages import settings_files
from towpath.activities.workspace.packages.url_secrets import URL, as_shown, masked_registries, without_logins
from towpath.activities.workspace.sandbox.given_files import given_file

_LINK = re.compile(r'href="(https?://[^/"]+)')
_PATIENCE = 20
_ASK_AGAIN = 900


def address_of(url: str) -> str:
    """Give a URL's HOST:PORT. A bare host stands for any of its ports."""
    if "://" not in url:
        return url.lower() if ":" in url else f"{url.lower()}:*"
    parts = urlsplit(url)
    return f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def variables() -> dict[str, str]:
    names = catalog.table("registries")["variables"]
    shown = {name: as_shown(os.environ[name]) for name in names if name in os.environ}
    if masked_registries():
        # Otherwise npm would write the stand-in into its lock file.
        shown["npm_config_omit_lockfile_registry_resolved"] = "true"
    return shown


def dotfiles(home: Path, proxied: bool = False) -> dict[str, Path]:
    texts = {name: as_shown(text) for name, text in settings_files.of_the_user().items()}
    if proxied:
        texts |= catalog.table("registries")["for_the_proxy"]
    return {name: given_file(home, text) for name, text in texts.items()}


def cleaned_in_toolchains(home: Path) -> dict[Path, Path]:
    """Give a copy without credentials for each of the toolchains' settings files that has any."""
    secret_line = re.compile(catalog.table("registries")["in_toolchains"]["secret_line"])
    copies = {}
    for path, text in settings_files.of_toolchains().items():
        cleaned = "".join(line for line in as_shown(text).splitlines(True) if not secret_line.search(line))
        if cleaned != text:
            copies[path] = given_file(home, cleaned)
    return copies


class Registries:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._defaults: asyncio.Future[list[set[str]]] | None = None
        self._asked_at = 0.0

    async def addresses(self) -> set[str]:
        """Give the operator's list, or else what the worker's package managers are configured with."""
        if self._settings.registries:
            return set(map(address_of, self._settings.registries))
        if self._defaults is None or time.monotonic() - self._asked_at > _ASK_AGAIN:
            self._asked_at = time.monotonic()
            programs = catalog.table("registries")["programs"]
            self._defaults = asyncio.gather(*(asyncio.to_thread(_ask, one) for one in programs))
        defaults = await asyncio.shield(self._defaults)
        configured = _addresses_in("\n".join([*settings_files.of_the_user().values(), *variables().values()]))
        configured |= {f"{one.host}:{one.port}" for one in masked_registries()}
        return configured.union(*defaults, map(address_of, self._settings.registry_credentials))


def _ask(program: dict[str, Any]) -> set[str]:
    try:
        # At the root, so that no project's own configuration is read.
        asked = subprocess.run(
            program["ask"],
            cwd="/",
            env=os.environ | {"COLUMNS": "1000", "COREPACK_ENABLE_NETWORK": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired):
        return set()
    said = without_logins("\n".join(re.findall(program["find"], asked.stdout)))
    found = _addresses_in(said)
    for url in URL.findall(said) if "sample" in program else []:
        with contextlib.suppress(httpx2.HTTPError, httpx2.InvalidURL):
            page = httpx2.get(
                f"{url.rstrip('/')}/{program['sample']}", timeout=_PATIENCE, follow_redirects=True
            )
            found |= _addresses_in(
                "\n".join([str(page.url), *_LINK.findall(page.text if page.is_success else "")])
            )
    return found


def _addresses_in(text: str) -> set[str]:
    found = set()
    for url in URL.findall(text):
        with contextlib.suppress(ValueError):
            found.add(address_of(url))
    return found
