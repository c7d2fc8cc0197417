"""Where a result leads: the next step, the end of the scope, or a stop for a loop that gets nowhere."""

from dataclasses import dataclass
from itertools import takewhile

from towpath.contracts import limits
from towpath.contracts.errors import Error, error_for
from towpath.contracts.pipeline.base_step import SUCCESSES
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.steps import (
    ApprovalStep,
    Step,
)
from towpath.contracts.run.attempt_ids import name_of, path_of, scope_of, without_visit
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import Begun, Finished, Goto, Leave, Result
from towpath.contracts.run.people import decisions_in
from towpath.contracts.run.workspace import snapshot_of

END = "end"
LOOP_CHOICES = ("again", "proceed", "stop")


@dataclass(frozen=True)
class Capped:
    """A loop has used its rounds, and someone must choose from `LOOP_CHOICES`."""

    rounds: int


def target(block: list[Step], step: Step, outcome: str) -> str | None:
    """The step that an outcome leads to, `END`, or None if the outcome fails the scope."""
    if outcome in step.routes:
        return step.routes[outcome]
    index = [sibling.id for sibling in block].index(step.id)
    if outcome == "skipped" and step.gives and step.gives[0] in step.routes:
        onward = step.routes[step.gives[0]]
        # A skipped step changes nothing, so following its way back could only loop.
        if not goes_back(block, step, onward):
            return onward
    if step.ends_scope and outcome not in ("skipped", "error"):
        return END
    if outcome in SUCCESSES:
        return block[index + 1].id if index + 1 < len(block) else END
    if isinstance(step, ApprovalStep) and outcome == "changes":
        for earlier in reversed(block[:index]):
            # A step that acquires or releases something, such as a deployment, makes no change to revise.
            if earlier.enabled and earlier.does_the_work and not (earlier.acquires or earlier.releases):
                return earlier.id
    return None


def goes_back(block: list[Step], step: Step, to: str) -> bool:
    order = [sibling.id for sibling in block]
    return to in order and order.index(to) <= order.index(step.id)


def route(pipeline: Pipeline, journal: FoldedJournal, attempt: str, result: Result) -> Goto | Leave | Capped:
    step = pipeline.step(path_of(attempt))
    block = pipeline.block(path_of(scope_of(attempt)))
    earlier = _earlier(journal, attempt)
    if _may_retry(pipeline, step, result, earlier):
        return _bounded(pipeline, journal, attempt, Goto(step=step.id, cause="retry"))
    if journal.position.frames[scope_of(attempt)].detours:
        return _leave(step, attempt, result, planned=result.outcome in SUCCESSES)
    to = target(block, step, result.outcome)
    if to is None or to == END:
        return _leave(step, attempt, result, planned=to == END)
    capped = step.max_rounds is not None or (result.outcome not in SUCCESSES and not step.rounds_are_chosen)
    if not capped or (result.outcome in SUCCESSES and not goes_back(block, step, to)):
        return _bounded(pipeline, journal, attempt, Goto(step=to))
    # A step that is sent back to itself gets the same files by design, so only its rounds limit it.
    stuck = _stuck(attempt, result, earlier) if to != step.id or not _is_review(result) else None
    if stuck:
        return Leave(outcome="error", error=stuck)
    rounds = _rounds(earlier)
    if rounds >= _allowed_rounds(step):
        return Capped(rounds)
    return _bounded(pipeline, journal, attempt, Goto(step=to, cause="round"))


def past_cap(
    pipeline: Pipeline, journal: FoldedJournal, attempt: str, result: Result, choice: str
) -> Goto | Leave:
    step = pipeline.step(path_of(attempt))
    block = pipeline.block(path_of(scope_of(attempt)))
    if choice == "stop":
        message = f"{attempt} used up its rounds, and still gave {result.outcome}: {result.summary}"
        return Leave(outcome="error", error=error_for("loop_stopped", message))
    if choice == "again":
        to = Goto(step=target(block, step, result.outcome) or END, cause="round")
    else:
        to = Goto(step=target(block, step, "skipped") or END)
    return Leave() if to.step == END else _bounded(pipeline, journal, attempt, to)


def _earlier(journal: FoldedJournal, attempt: str) -> list[Finished]:
    """This step's results in this scope."""
    stem = without_visit(attempt)
    finished = (entry for entry in journal.fresh() if isinstance(entry, Finished))
    return [entry for entry in finished if without_visit(entry.attempt) == stem]


def _allowed_rounds(step: Step) -> int:
    if step.max_rounds is not None:
        return step.max_rounds
    return step.default_rounds or step.max_visits


def _rounds(earlier: list[Finished]) -> int:
    """How often the step has sent work back since it last let it through."""
    rounds = 0
    for entry in earlier:
        if entry.cause == "onward":
            rounds = 0
        elif entry.cause == "round":
            rounds += 1
    return rounds


def _may_retry(pipeline: Pipeline, step: Step, result: Result, earlier: list[Finished]) -> bool:
    if result.outcome not in step.retried_outcomes:
        return False
    allowed = step.retries
    if allowed is None and step.takes_default_retries:
        allowed = pipeline.defaults.retries
    retries = len(list(takewhile(lambda entry: entry.cause == "retry", reversed(earlier))))
    return retries < (allowed or 0)


def _leave(step: Step, attempt: str, result: Result, planned: bool) -> Leave:
    names_the_ending = step.ends_scope and result.outcome != "skipped"
    outcome = result.outcome if names_the_ending or not planned else "ok"
    if planned and (outcome == "ok" or scope_of(attempt)):
        return Leave(outcome=outcome)
    code = result.outcome if result.outcome in ("blocked", "rejected") else step.failure_code
    said = f": {result.summary}" if result.summary else ""
    error = result.error or error_for(code, f"{attempt} ended with {result.outcome}{said}")
    return Leave(outcome="error", error=error)


def _is_review(result: Result) -> bool:
    return result.evidence is not None and result.evidence.kind == "review"


def _stuck(attempt: str, result: Result, earlier: list[Finished]) -> Error | None:
    if result.evidence is None or result.evidence.kind == "approval":
        return None
    failures = [entry for entry in earlier if entry.cause == "round" and entry.result.evidence]
    if _is_review(result):
        failures = [entry for entry in failures if entry.route != Goto(step=name_of(attempt), cause="round")]
    tree = snapshot_of(result.workspace).tree
    same = [entry.attempt for entry in failures if snapshot_of(entry.result.workspace).tree == tree]
    if same:
        if result.evidence.kind == "review":
            message = f"{same[0]} and {attempt} rejected the same files: {result.summary}"
            return error_for("repeated_rejection", message)
        message = f"the files that failed {same[0]} came back unchanged at {attempt}: {result.summary}"
        return error_for("repeated_snapshot", message)
    if result.fingerprint and sum(entry.result.fingerprint == result.fingerprint for entry in failures) >= 2:
        message = f"{attempt} failed in the same way for the third time: {result.summary}"
        return error_for("repeated_failure", message)
    return None


def _bounded(pipeline: Pipeline, journal: FoldedJournal, attempt: str, to: Goto) -> Goto | Leave:
    scope = scope_of(attempt)
    if journal.position.unwinding(scope):
        return to
    step = pipeline.step(f"{path_of(scope)}/{to.step}".removeprefix("/"))
    stem = f"{scope}/{to.step}".removeprefix("/")
    fresh = journal.fresh()
    visits = sum(isinstance(entry, Begun) and without_visit(entry.attempt) == stem for entry in fresh)
    choices = (decision.text for _, wait, decision in decisions_in(fresh) if wait.kind == "loop")
    asked_for = sum(choice == "again" for choice in choices)
    if visits >= step.max_visits + asked_for:
        message = f'step "{to.step}" has had its {step.max_visits} visits; see max_visits'
        return Leave(outcome="error", error=error_for("max_visits", message))
    begun = sum(isinstance(entry, Begun) for entry in fresh)
    if begun >= pipeline.max_transitions or len(journal.position.attempts) >= limits.TRANSITIONS:
        message = f"the run has made its {pipeline.max_transitions} transitions; see max_transitions"
        return Leave(outcome="error", error=error_for("max_transitions", message))
    return to
