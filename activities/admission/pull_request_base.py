"""Taking somebody's pull request as a run's base."""

from towpath.activities.forge.connect import fetch_commit, fetch_tip, forge_for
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
    """Fetch a pull request's commits. Gives the pull request, and its branch unless that is in a fork."""
    forge = await forge_for(settings, mirror.repo)
    pull = await forge.pull_details(number)
    if pull is None:
        raise InvalidInput(f"{mirror.repo} has no open pull request {number}", "unknown_base")
    head = pull.head_commit
    await fetch_commit(settings, forge, mirror.repo, head)
    target = await fetch_tip(settings, forge, mirror.repo, pull.target_branch)
    if target is None:
        raise InvalidInput(
            f"pull request {number} is for {pull.target_branch}, which is gone", "unknown_base"
        )
    if not is_url(mirror.repo):
        # Other workers fetch a base from the run's repository.
        await refs.move(mirror.remote, mirror.repo, f"refs/towpath/pulls/{head}", None, head)
    base = await mirror.git.text("merge-base", head, target)
    diff = await mirror.git.run("diff-tree", "-p", "-M", base, head, limit=limits.PATCH_BYTES)
    frozen = BasePullRequest(
        number=number,
        url=pull.url,
        title=clip(pull.title, 1000),
        body=clip(pull.body, 20_000),
        head=head,
        base=base,
        diff=clip(as_text(diff.stdout), limits.DIFF_IN_PROMPT),
    )
    return frozen, pull.head_branch
