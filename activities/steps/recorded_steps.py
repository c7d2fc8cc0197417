"""A rerun's steps. Those that people decided, or that act outside, give their recorded results."""

from towpath.activities.run.context import StepContext
from towpath.contracts.pipeline.steps import (
    ActionStep,
    ActivityStep,
    ApprovalStep,
    ChoiceStep,
    QuestionStep,
    ShellStep,
    Step,
    VerifyStep,
)
from towpath.contracts.run.attempt_ids import around
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import Begun, Finished, Noticed, Result
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.state import Divergence
from towpath.contracts.text import preview


def acts_outside(step: Step) -> bool:
    if isinstance(step, ActivityStep):
        return True
    if isinstance(step, ActionStep):
        return step.do != "take"
    return isinstance(step, ShellStep | VerifyStep) and step.network is True


async def recorded_result(context: StepContext) -> Result | None:
    """Give the step's result if it is not to run again."""
    playback = context.definition.playback
    if playback is None:
        return None
    step = context.step
    is_decided = isinstance(step, ApprovalStep | QuestionStep | ChoiceStep) and context.attempt.wait is None
    if isinstance(step, ChoiceStep) and await context.worker.store.divergences.of(context.run.id):
        # What there is to choose from may be other than it was.
        return None
    if not (is_decided or (acts_outside(step) and not playback.asked.effects)):
        return None
    recording = await context.worker.store.journals.load(playback.head)
    result = _result_in(recording, context.attempt.id)
    if result and _began_with(recording, context) == snapshot_of(context.workspace).tree:
        detail = await context.run.scopes.detail(result.detail)
        return result.but(
            summary=preview(f"as recorded: {result.summary}"),
            detail=context.facts.blob(detail.but(server=None, awaits_server=False)),
            published=None,
        )
    if is_decided:
        return None
    if any(context.definition.pipeline.step(path).releases for path in (*around(context.path), context.path)):
        return context.result("ok", "the rerun acquired nothing")
    return context.failure(
        "outside_effect", "it acts outside, and the recording has no result for these files"
    )


async def notice_of_divergence(context: StepContext, result: Result) -> list[Noticed]:
    """Compare a command's outcome with the recorded one, and say once where the rerun first differed."""
    playback = context.definition.playback
    if playback is None or context.run.position.divergence:
        return []
    store = context.worker.store
    recorded = None
    if isinstance(context.step, VerifyStep | ShellStep):
        recorded = _result_in(await store.journals.load(playback.head), context.attempt.id)
    if recorded and recorded.outcome != result.outcome:
        what = f"the step gives {result.outcome}, and it gave {recorded.outcome}"
        found = Divergence(
            attempt=context.attempt.id, what=what, recorded=recorded.summary, now=result.summary
        )
        await store.divergences.add(context.run.id, found)
    first = await store.divergences.of(context.run.id)
    return [Noticed(text=f"it first differs from its recording {first}", divergence=first)] if first else []


def _result_in(recording: FoldedJournal, attempt: str) -> Result | None:
    found = (entry for entry in recording.entries if isinstance(entry, Finished) and entry.attempt == attempt)
    return next((entry.result for entry in reversed(list(found))), None)


def _began_with(recording: FoldedJournal, context: StepContext) -> str:
    before = FoldedJournal.of(
        list(recording.entries[: recording.entries.index(Begun(attempt=context.attempt.id))])
    )
    return snapshot_of(before.position.frames[context.scope].workspace).tree
