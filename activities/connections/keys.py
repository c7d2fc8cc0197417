"""A worker's model endpoints, and the key for one call: the run's personal credential, or else the worker's."""

import asyncio
import os
import shlex
import subprocess

from towpath import catalog
from towpath.activities.runtime.settings import Connection, WorkerSettings
from towpath.contracts.errors import Refused
from towpath.contracts.text import preview, suggest
from towpath.language.encoding import text_of

_ADDRESSES = {
    "anthropic": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "openai": ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
}
_HELPER_SECONDS = 30
NO_KEY = "none"


def connection_of(settings: WorkerSettings, name: str) -> Connection:
    known = catalog.table("connections")
    if name not in settings.connections and name not in known:
        advice = (
            f"{suggest(name, known | settings.connections)} (its operator adds them to TOWPATH_CONNECTIONS)"
        )
        raise Refused(f'the worker has no `connection` "{name}"; {advice}', "unknown_connection")
    return settings.connections.get(name) or Connection(**known[name])


def url_of(connection: Connection) -> str:
    variable, usual = _ADDRESSES[connection.protocol]
    return (connection.url or os.environ.get(variable) or usual).rstrip("/")


def check_personal(settings: WorkerSettings, name: str) -> None:
    if not (settings.credentials or settings.credential_command):
        message = (
            "the worker resolves no credentials; its operator sets TOWPATH_CREDENTIALS or _CREDENTIAL_COMMAND"
        )
        raise Refused(message, "not_allowed")
    if not name or connection_of(settings, name).protocol not in _ADDRESSES:
        raise Refused(
            f"a personal credential cannot pay for {name or 'a program with no connection'}", "not_allowed"
        )


def workers_key(name: str, connection: Connection) -> str:
    key = os.environ.get(connection.key_env or "")
    if key:
        return key
    if connection.url and not connection.key_env:
        return NO_KEY
    raise Refused(
        f'the worker has no API key for "{name}"; export {connection.key_env or "one, named by its key_env,"} and run '
        "the command again (a worker that you started yourself needs a restart)",
        "missing_key",
    )


async def personal_key(settings: WorkerSettings, credential: str, connection: str) -> str:
    """Look up a personal key. That is done for every call, so that locking a credential takes effect at once."""
    check_personal(settings, connection)
    key, reason = await asyncio.to_thread(_look_up, settings, credential, connection)
    if not key or not key.isascii() or not key.isprintable() or " " in key:
        why = reason or "it is not one line that holds a key"
        raise Refused(
            f'the credential "{credential}" cannot be used for {connection}: {why}', "no_credential"
        )
    return key


def _look_up(settings: WorkerSettings, credential: str, connection: str) -> tuple[str, str]:
    try:
        if settings.credential_command:
            argv = [*shlex.split(settings.credential_command), credential, connection]
            done = subprocess.run(
                argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=_HELPER_SECONDS
            )
            said = done.stderr.replace(done.stdout.strip() or "\0", "[key]")
            if done.returncode:
                return ("", preview(said, 300) or "its command failed")
            return (done.stdout.strip(), "")
        assert settings.credentials
        folder = settings.credentials.expanduser() / credential
        if (folder / "locked").exists():
            return "", f"it is locked: {preview((folder / 'locked').read_text(), 300)}".strip(": ")
        return text_of((folder / connection).read_bytes()).strip(), ""
    except FileNotFoundError:
        return "", "its command is missing" if settings.credential_command else "it is missing"
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return "", f"it could not be read ({type(error).__name__})"
