"""Admitting a run of a pipeline."""

from towpath.activities.admission.freeze_definition import Admission, freeze_definition
from towpath.activities.admission.resolve_request import resolve_request
from towpath.activities.context import WorkerContext
from towpath.activities.forge.connect import forge_for
from towpath.activities.run.lessons import unlearned
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.refs import tip_of
from towpath.contracts.errors import Refused
from towpath.contracts.names import LEARN
from towpath.contracts.requests import StartRequest
from towpath.contracts.run.statements import Briefing
from towpath.contracts.state import Delivery
from towpath.contracts.temporal.activity_stubs import OpenRequest


async def admit_pipeline(worker: WorkerContext, opening: OpenRequest, request: StartRequest) -> Admission:
    followed = await _followed(worker, request)
    if followed:
        request = request.but(base=followed.commit, into=followed.into, working_configuration=True)
    briefing = await worker.store.facts.value(request.briefing, Briefing) if request.briefing else None
    resolved = await resolve_request(worker.settings, request, briefing, worker.store)
    name = request.pipeline if isinstance(request.pipeline, str) else resolved.pipeline.id
    admission = await freeze_definition(worker, opening, resolved, request.task, name, request.unattended)
    admission.definition = admission.definition.but(
        briefing=briefing,
        attachments=request.attachments,
        commit=admission.definition.commit.but(message=request.commit_message),
    )
    if name == LEARN:
        new = await unlearned(worker.store, resolved.members[0].repo, request.tenant)
        variables = admission.definition.variables | {"lessons": new.text}
        admission.definition = admission.definition.but(variables=variables, lessons=new.lessons)
    for attachment in request.attachments:
        # A retry's images are its source's, and `gc` may remove that run first.
        admission.facts.blob(await worker.store.facts.blob(attachment.blob))
    if followed and resolved.mode == "pr":
        admission.definition = admission.definition.but(follows=followed.branch)
    beneath = request.stands_on or request.follows
    if beneath:
        await worker.store.deliveries.stack(opening.run, beneath)
    return admission


async def _followed(worker: WorkerContext, request: StartRequest) -> Delivery | None:
    """Find the delivery to whose pull request this run adds, at the commit that its branch has now."""
    if request.follows is None:
        return None
    deliveries = (await worker.store.deliveries.of([request.follows])).get(request.follows, [])
    has_open_pull = len(deliveries) == 1 and deliveries[0].state == "pr_open"
    if not has_open_pull or request.base or not isinstance(request.repo, str):
        raise Refused(
            f"a follow-up takes one repository and no base, and run {request.follows} must have an open pull request"
        )
    repo = deliveries[0].repo
    branch = deliveries[0].branch
    if repo != await user_repo.locate(request.repo):
        raise Refused(f"run {request.follows} delivered to {repo}")
    # Earlier follow-ups, or people, may have added to the branch.
    commit = await tip_of(repo, branch) or deliveries[0].commit
    forge = await forge_for(worker.settings, repo)
    on_forge = await forge.branch_tip(branch)
    mirror = Mirror(worker.settings.home, repo)
    await mirror.fetch(commit)
    if on_forge and (await mirror.git.run("merge-base", "--is-ancestor", on_forge, commit)).code:
        raise Refused(
            f"the pull request has commits that {repo} lacks; run `git fetch origin {branch}:{branch}`"
        )
    return deliveries[0].but(commit=commit)
