"""What a pull request is based on, so that it shows the run's change and no other."""

from towpath.activities.forge.connect import fetch_tip
from towpath.activities.forge.protocol import Forge
from towpath.activities.run.context import RunContext
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.git.mirror import Mirror
from towpath.contracts.errors import Refused
from towpath.contracts.names import is_url
from towpath.contracts.state import Delivery
from towpath.contracts.text import counted


async def branch_beneath(run: RunContext, delivery: Delivery, upstream: bool) -> str | None:
    """Name the branch of the open pull request that the delivery is stacked on. Upstream has none of our branches."""
    store = run.worker.store.deliveries
    runs = [] if upstream else await store.beneath(run.id)
    found = await store.of(runs)
    for other in (one for name in runs for one in found.get(name, []) if one.repo == delivery.repo):
        if other.state == "pr_open" and other.branch != delivery.branch and other.into == delivery.into:
            return other.branch
    return None


async def refuse_unpushed(settings: WorkerSettings, forge: Forge, repo: str, base: str, into: str) -> None:
    """Refuse a pull request that has no target, or that would publish commits which only the checkout has."""
    tip = await fetch_tip(settings, forge, repo, into)
    if tip is None:
        raise Refused(
            f"the forge has no branch {into} to open a pull request for; push it, or choose another",
            "forge_refused",
        )
    if is_url(repo):
        return
    mirror = Mirror(settings.home, repo)
    await mirror.fetch(base)
    ahead = int(await mirror.git.text("rev-list", "--count", base, f"^{tip}"))
    if ahead:
        raise Refused(
            f"the base has {counted(ahead, 'commit')} that {into} on the forge lacks, which the pull request would "
            f"publish; run `git push origin {into}`, or start with --base origin/{into}",
            "unpushed_commits",
        )
