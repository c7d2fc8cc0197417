"""Private registries. The proxy adds their credentials, so it must read the requests, with certificates of its own."""

import base64
import functools
import os
import ssl
from pathlib import Path
from typing import TYPE_CHECKING

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.packages.registries import address_of
from towpath.activities.workspace.sandbox.given_files import given_file

if TYPE_CHECKING:
    import trustme


def authorization(settings: WorkerSettings, host: str, port: int, encrypted: bool) -> str | None:
    """Give the header's value for a private registry. It goes unencrypted only to one that is listed as http://."""
    for registry, variable in settings.registry_credentials.items():
        secret = os.environ.get(variable)
        is_meant = address_of(registry) in (f"{host}:{port}", f"{host}:*")
        if secret and is_meant and encrypted != registry.startswith("http://"):
            return (
                f"Basic {base64.b64encode(secret.encode()).decode()}" if ":" in secret else f"Bearer {secret}"
            )
    return None


def bundle(home: Path) -> Path:
    """Give the certificates that the worker trusts, and its own."""
    return given_file(home, _bundle())


@functools.lru_cache(100)
def posing_as(host: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _authority().issue_cert(host).configure_cert(context)
    return context


@functools.cache
def _bundle() -> str:
    trusted = ssl.get_default_verify_paths().cafile
    return (
        Path(trusted).read_text(errors="replace") + "\n" if trusted else ""
    ) + _authority().cert_pem.bytes().decode()


@functools.cache
def _authority() -> "trustme.CA":
    """Its key never leaves this process."""
    import trustme

    return trustme.CA(organization_name="Towpath worker")
