"""The `adopt_edits` activity: makes a person's edits the run's files, and says where the run goes with them."""

from towpath import catalog
from towpath.activities.context import WorkerContext
from towpath.activities.delivery.publish import refuse_secrets
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.deliverable import deliverable, patch
from towpath.activities.workspace.git.outside_changes import patched, snapshot_with
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts.errors import Refused
from towpath.contracts.requests import ResumeRequest
from towpath.contracts.run.attempt_ids import branch_in
from towpath.contracts.run.decisions import asked_by
from towpath.contracts.run.fold import fold
from towpath.contracts.run.journal import Entry, Noticed, Steered
from towpath.contracts.run.statements import Statement
from towpath.contracts.run.ways_back import judged_again, present_files
from towpath.contracts.run.workspace import Snapshot, snapshot_of, workspace_of
from towpath.contracts.temporal.activity_stubs import StepEntries
from towpath.contracts.text import clip, listing
from towpath.store.facts import Facts

_SHOWN_DIFF = 12_000


async def adopt_edits(worker: WorkerContext, request: ResumeRequest) -> StepEntries:
    assert request.head
    return StepEntries(entries=await entries_for_edits(await RunContext.load(worker, request.head), request))


async def entries_for_edits(run: RunContext, request: ResumeRequest) -> list[Entry]:
    edits = request.edits
    assert edits
    _check_adoptable(run)
    snapshots = run.snapshots
    facts = Facts(run.definition.source.family)
    present = snapshot_of(present_files(run.position))
    before = (await deliverable(snapshots, present)).tree
    edited = (
        (await deliverable(snapshots, Snapshot(commit=edits.onto, tree=edits.onto))).tree
        if edits.onto
        else before
    )
    after = await patched(snapshots, edited, edits.patch())
    paths = [item.path for item in await trees.changes(snapshots.git, before, after)]
    if not paths:
        raise Refused(
            f"run {run.id} has those very files already; `towpath resume {run.id}` goes on with them"
        )
    snapshot = await snapshot_with(snapshots, present, before, after, facts)
    change = await deliverable(snapshots, snapshot)
    await refuse_secrets(run, change)
    await run.worker.store.facts.save(facts)

    diff = clip(as_text(await patch(snapshots.git, before, after, binary=False)), _SHOWN_DIFF)
    statement = Statement(kind="edit", text=diff, by=edits.by, about=listing(paths, 50))
    entry = judged_again(run.journal, run.definition, workspace_of(snapshot)).but(asked=asked_by(request))
    notices = [f"{edits.by or 'a person'} edited {listing(paths)} by hand", *change.notices]
    entries: list[Entry] = [Noticed(text=text) for text in notices]
    position = fold(run.position, entry)
    if any(frame.open and frame.open.agent for frame in position.frames.values()):
        # An agent that is in the middle of its attempt hears only of messages.
        heading = catalog.note("said_edit", by=edits.by or "The task's owner", about=statement.about)
        return [*entries, entry, Steered(text=f"{heading}\n{diff}", by=edits.by)]
    return [*entries, entry.but(statements=[statement])]


def _check_adoptable(run: RunContext) -> None:
    position = run.position
    if run.definition.planning or run.definition.source.members:
        raise Refused("edits can be handed only to a run that changes one repository")
    if any(branch_in(wait.attempt) for wait in position.waits):
        raise Refused(f"run {run.id} waits in one of its parallel branches; close that wait first")
    if any(frame.to_release for scope, frame in position.frames.items() if scope):
        raise Refused(f"a component of run {run.id} holds a resource; close its wait first")
