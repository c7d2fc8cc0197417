"""Who made a run's base: the repository's own people, an agent, or a stranger. Trust follows from that alone."""

import contextlib
from dataclasses import dataclass

from towpath.activities.workspace.git import refs
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts.errors import NotFound
from towpath.contracts.names import RUN_TRAILER
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.roles import Agent, Network, with_helpers
from towpath.store import Store

_LEAST_FIRST: list[Network] = [False, "packages", True]


@dataclass(frozen=True)
class Origin:
    trusted_base: str | None = None
    """If people did not make the base, the last commit beneath it that they did."""
    by_strangers: bool = False
    """The base is, or stands on, the pull request of a fork."""


async def origin_of(store: Store, mirror: Mirror, base: str, beneath: str | None) -> Origin:
    """`beneath` is the run on whose delivery the caller says that the base stands. A commit names its run, too."""
    run = beneath or await _unmerged_run_of(store, mirror, base)
    if run is None:
        return Origin()
    with contextlib.suppress(NotFound):
        position = (await store.journals.of(run)).position
        source = (await store.facts.value(position.origin.definition, Definition)).source
        if source.repo == mirror.repo and not source.members:
            await mirror.fetch(source.environment_base)
            return Origin(source.environment_base, source.by_strangers)
    return Origin()


def with_grants(environment: Environment, agents: dict[str, Agent], origin: Origin) -> Environment:
    """Nobody may get further by changing what `setup` does than by running a command of their own."""
    if origin.by_strangers:
        return environment.but(granted=False, pass_env=[])
    if environment.granted is True:
        return environment
    permissions = [agent.permissions for agent in with_helpers(agents.values())]
    writers = [one.network for one in permissions if one.access == "write"]
    # With no agent that writes, only the project's own shell steps change the files.
    granted = min(writers, key=_LEAST_FIRST.index, default=origin.trusted_base is None)
    return environment.but(granted=granted)


async def _unmerged_run_of(store: Store, mirror: Mirror, commit: str) -> str | None:
    """Name the run that made the commit, unless people have made it their own by merging it."""
    trailer = f"--format=%(trailers:key={RUN_TRAILER},valueonly)"
    named = (await mirror.git.remembering(commit).text("log", "-1", trailer, commit)).split()
    for run, (delivery, *_) in (await store.deliveries.of(named[-1:])).items():
        for branch in {delivery.into, delivery.merged_into} - {None}:
            tip = await refs.tip_of(mirror.repo, branch or "")
            if tip:
                await mirror.fetch(tip)
                if (await mirror.git.run("merge-base", "--is-ancestor", commit, tip)).code == 0:
                    return None
        return run
    return None
