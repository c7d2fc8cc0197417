"""Private registries. The proxy adds their credentials, so it must read the requests, with certificates of its own."""

import base64
import contextlib
import functools
import os
import ssl
from pathlib import Path
from typing import TYPE_CHECKING

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.packages.registries import address_of
from towpath.activities.workspace.sandbox.given_files import given_file
from towpath.activities.workspace.sandbox.toolchains import CERTIFICATE_VARIABLES

if TYPE_CHECKING:
    import trustme

_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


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
def trusting() -> ssl.SSLContext:
    """Trust what the system does, and what any of the worker's package managers is told to."""
    context = ssl.create_default_context()
    for file in _trusted_files():
        with contextlib.suppress(OSError):
            context.load_verify_locations(file)
    return context


def _trusted_files() -> list[str]:
    paths = ssl.get_default_verify_paths()
    named = [
        paths.cafile,
        paths.openssl_cafile,
        *_SYSTEM_BUNDLES,
        *map(os.environ.get, CERTIFICATE_VARIABLES),
    ]
    return list(dict.fromkeys(os.path.realpath(file) for file in named if file and os.path.isfile(file)))


@functools.cache
def _bundle() -> str:
    texts = [Path(file).read_text(errors="replace") for file in _trusted_files()]
    return "\n".join([*texts, _authority().cert_pem.bytes().decode()])


@functools.cache
def _authority() -> "trustme.CA":
    """Its key never leaves this process."""
    import trustme

    return trustme.CA(organization_name="Towpath worker")
