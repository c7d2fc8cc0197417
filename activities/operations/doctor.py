"""What `doctor` asks of a worker: the worker's own view, since its environment is the one that counts."""

import os
import re
from collections.abc import Awaitable
from typing import get_args

import anthropic

from towpath.activities.agent.engines import check_installed, engine_of, engines_of
from towpath.activities.agent.provider.errors import classify
from towpath.activities.context import WorkerContext
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.sandbox.container_engine import ContainerEngine
from towpath.activities.workspace.sandbox.protocol import require_working
from towpath.contracts.errors import Refused, TowpathError
from towpath.contracts.reading import Health
from towpath.contracts.roles import Ability
from towpath.contracts.text import listing
from towpath.git import Git


async def examine(worker: WorkerContext, repo: str | None) -> list[Health]:
    looks = {
        "database": _database(worker),
        "sandbox": _sandbox(worker),
        "git": _git(worker, repo),
        "key": _key(worker),
        "engines": _engines(worker),
        "registries": _registries(worker),
    }
    if worker.settings.images:
        looks["images"] = _images(worker)
    return [await _look(name, look) for name, look in looks.items()]


async def _look(name: str, look: Awaitable[str]) -> Health:
    try:
        return Health(name=name, ok=True, detail=await look)
    except (TowpathError, OSError) as error:
        return Health(name=name, ok=False, detail=str(error))


async def _database(worker: WorkerContext) -> str:
    (row,) = await worker.store.database.rows("select current_setting('server_version') as version")
    return f"Postgres {row['version']}"


async def _sandbox(worker: WorkerContext) -> str:
    if worker.sandbox.problem and worker.settings.images:
        return "only projects that have an `image` can run here"
    require_working(worker.sandbox)
    settings = worker.settings
    limits = f"files of {settings.command_file_mb:,} MiB"
    if worker.sandbox.confined:
        limits = f"{settings.command_memory_mb:,} MiB of memory, {settings.command_processes:,} processes and {limits}"
    return f"{worker.sandbox.description}; a command may have {limits}"


async def _registries(worker: WorkerContext) -> str:
    addresses = await worker.machine.registries.addresses()
    unset = [name for name in worker.settings.registry_credentials.values() if not os.environ.get(name)]
    if unset:
        raise Refused(f"TOWPATH_REGISTRY_CREDENTIALS names {listing(unset)}, which the worker does not have")
    return listing(sorted(one.removesuffix(":443") for one in addresses), 30) or "none were found"


async def _images(worker: WorkerContext) -> str:
    engine = await ContainerEngine.of(worker.settings).examined()
    limit = (
        ""
        if engine.can_be_entered
        else "; `network: packages` cannot work there, and `setup` needs `setup_network: true`"
    )
    return f"{listing(worker.settings.images)}, through {await engine('--version')}{limit}"


async def _git(worker: WorkerContext, repo: str | None) -> str:
    version = await Git.as_user().text("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (2, 39):
        raise Refused(f"{version} is too old; 2.39 is the least")
    if repo is None:
        return version
    await user_repo.refs_of(await user_repo.locate(repo), "HEAD", was_reached=False)
    return f"{version}; it can read {repo}"


async def _key(worker: WorkerContext) -> str:
    """Try the key by listing models, which costs nothing."""
    try:
        client = worker.clients.get("anthropic")
    except Refused:
        settings = worker.settings
        if (
            settings.connections
            or settings.credentials
            or settings.credential_command
            or os.environ.get("OPENAI_API_KEY")
        ):
            return "none for Anthropic; the worker's other connections and credentials were not tried"
        raise
    try:
        await client.models.list(limit=1, timeout=10)
    except anthropic.NotFoundError:
        return "set, but the endpoint lists no models, so it could not be tried"
    except anthropic.AnthropicError as error:
        raise Refused(classify(error, client).text) from None
    return "accepted"


async def _engines(worker: WorkerContext) -> str:
    usable = []
    for name in engines_of(worker.settings):
        try:
            engine = engine_of(worker.settings, name)
            check_installed(engine)
        except Refused as refusal:
            if name in worker.settings.engines:
                usable.append(refusal.message)
        else:
            lacking = [one for one in get_args(Ability) if one not in engine.abilities(worker.settings)]
            usable.append(f"{name} (no {', '.join(lacking)})" if lacking else name)
    return "; ".join(usable)
