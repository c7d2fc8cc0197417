"""Refusing at admission what would otherwise fail after money was spent."""

import sys

from towpath.activities.agent.engines import check_installed, check_metered, engine_of, require_extra
from towpath.activities.agent.tools.browser import find_browser
from towpath.activities.connections.keys import check_personal, connection_of, workers_key
from towpath.activities.context import WorkerContext
from towpath.activities.delivery import signing
from towpath.activities.runtime.file_stores import FileStore
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.steps.own_activity import check_listed
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.trees import is_under
from towpath.activities.workspace.grants import check_allowed
from towpath.activities.workspace.sandbox.container_engine import ContainerEngine
from towpath.activities.workspace.sandbox.images import image_source
from towpath.activities.workspace.sandbox.protocol import require_working
from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.pipeline.steps import ActivityStep
from towpath.contracts.roles import Agent, with_helpers
from towpath.contracts.run.attempt_ids import around


async def preflight(worker: WorkerContext, run: str, definition: Definition, tenant: str | None) -> None:
    kind = worker.kinds[definition.kind]
    steps = {path: step for path, step in definition.pipeline.walk() if step.enabled}
    agents = with_helpers(agent for path, agent in definition.agents.items() if path in steps)
    for network in {
        False,
        *(one.permissions.network for one in agents),
        *(one.uses_network for one in steps.values()),
    }:
        check_allowed(worker.settings, definition.environment, network)
    for agent in agents:
        if definition.playback is None or definition.playback.asked.live:
            _check_agent(worker, agent, definition.credential)
    if await worker.store.tenants.caps_spend(tenant):
        for agent in agents:
            check_metered(worker.settings, agent, tenant or "")
    for path, step in steps.items():
        if isinstance(step, ActivityStep) and not kind.why_skipped(step):
            check_listed(worker.settings, step)
        store = definition.literal(path, step.file_store)
        if store:
            FileStore(worker.settings, store)
    if kind.runs_commands:
        await _check_sandbox(worker, definition, agents)
    if not kind.why_no_branch:
        if definition.commit.sign:
            await signing.try_out(Mirror(worker.settings.home, definition.source.repo), definition.author)
        for member in [] if definition.follows or definition.takes_over else definition.source.parts:
            await _check_branch_is_free(member.repo, definition.branch_of(run))


async def _check_engine_can(settings: WorkerSettings, environment: Environment, agents: list[Agent]) -> None:
    if environment.toolchains and sys.platform != "linux":
        raise Refused(
            "`toolchains` for this system cannot run in an image; install them in the image", "no_sandbox"
        )
    setup_is_confined = environment.setup and environment.setup_network and environment.granted is not True
    networks = [settings.network, *(agent.permissions.network for agent in agents)]
    needs_proxy = settings.network != "none" and (setup_is_confined or "packages" in networks)
    if needs_proxy and not (await ContainerEngine.of(settings).examined()).can_be_entered:
        raise Refused(
            "the worker cannot enter its containers' network, so it cannot hold commands to the package registries; "
            "use rootless podman on Linux, or say `setup_network: true` and use `network: packages` nowhere",
            "no_sandbox",
        )


async def _check_sandbox(worker: WorkerContext, definition: Definition, agents: list[Agent]) -> None:
    image = definition.environment.image
    if image is None:
        return require_working(worker.sandbox)
    source = definition.source
    await image_source(
        worker.settings, Mirror(worker.settings.home, source.repo).git, source.environment_base, image
    )
    await _check_engine_can(worker.settings, definition.environment, agents)
    for agent in agents:
        if agent.browser or engine_of(worker.settings, agent.engine).dialect:
            program = "the browser" if agent.browser else agent.engine
            raise Refused(
                f"{program} is a program of the worker's, so it cannot run in the project's image",
                "not_allowed",
            )


def _check_agent(worker: WorkerContext, agent: Agent, credential: str | None) -> None:
    engine = engine_of(worker.settings, agent.engine)
    check_installed(engine)
    if any(name not in worker.functions for name in agent.tools):
        require_extra("mcp")
    if agent.browser:
        require_extra("browser")
        find_browser(worker.settings)
    if agent.engine_template or agent.connection_template:
        # Which key it needs, if it runs at all, is known only when its step begins.
        return
    if credential:
        check_personal(worker.settings, agent.connection)
    elif not engine.dialect:
        worker.clients.get(agent.connection)
    elif agent.connection:
        workers_key(agent.connection, connection_of(worker.settings, agent.connection))


async def _check_branch_is_free(repo: str, branch: str) -> None:
    """Git cannot make a branch where another is named like its folder, or lies inside it."""
    ref = f"refs/heads/{branch}"
    folders = [f"refs/heads/{folder}" for folder in around(branch)]
    found = await user_repo.refs_of(repo, *folders, ref, f"{ref}/*")
    # ls-remote matches the end of a name, so it may list refs from elsewhere too.
    taken = [name.removeprefix("refs/heads/") for name in found if name in folders or is_under(name, ref)]
    if taken:
        raise Refused(
            f"{repo} has a branch {taken[0]}, so {branch} cannot be made; rename it, or choose another id",
            "branch_exists",
        )
