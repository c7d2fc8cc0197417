"""Taking somebody's pull request as a run's base."""

from towpath.activities.delivery.forge.github import Forge, is_from_a_fork
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.git import refs
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.names import is_url
from towpath.contracts.pipeline.definition import BasePullRequest
from towpath.contracts.text import clip


async def fetch_pull(
    settings: WorkerSettings, mirror: Mirror, number: int
) -> tuple[BasePullRequest, str | None]:
    """It, and its branch if that is in this repository."""
    forge = await Forge.of(settings, mirror.repo)
    result = await forge.ask("GET", f"{forge.api}/pulls/{number}", expected=(404,))
    if not result.is_success or (pull := result.json())["state"] != "open":
        raise InvalidInput(f"{mirror.repo} has no open pull request {number}", "unknown_base")
    head, target = pull["head"]["sha"], await forge.tip(pull["base"]["ref"]) or pull["base"]["sha"]
    lent = Mirror(settings.home, mirror.repo)
    lent.remote = forge.authenticated(lent.remote)
    for commit in (head, target):
        await lent.fetch(commit, forge.remote)
    if not is_url(mirror.repo):
        # Other workers fetch a base from the run's repository.
        await refs.move(mirror.remote, mirror.repo, f"refs/towpath/pulls/{head}", None, head)
    base = await mirror.git.text("merge-base", head, target)
    diff = await mirror.git.run("diff-tree", "-p", "-M", base, head, limit=limits.PATCH_BYTES)
    reviewed = BasePullRequest(
        number=number,
        url=pull["html_url"],
        title=clip(pull["title"], 1000),
        body=clip(pull.get("body") or "", 20_000),
        head=head,
        base=base,
        diff=clip(as_text(diff.stdout), limits.DIFF_IN_PROMPT),
    )
    return reviewed, None if is_from_a_fork(pull) else pull["head"]["ref"]
