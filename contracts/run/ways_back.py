"""Where a run goes when its files or settings are replaced, so that the result is judged as the first one was."""

from towpath.contracts.pipeline.base_step import SUCCESSES
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.steps import AgentStep, ApprovalStep, MapStep, Step, VerifyStep
from towpath.contracts.run.attempt_ids import path_of, scope_of, top_level_attempt
from towpath.contracts.run.fold import reopen
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import Admitted, AgentReady, FilesReplaced, Finished
from towpath.contracts.run.position import Position
from towpath.contracts.run.routing import END, target
from towpath.contracts.run.workspace import Workspace, snapshot_of


def present_files(position: Position) -> Workspace:
    return position.frames[position.main_scope()].latest


def judged_again(journal: FoldedJournal, definition: Definition, workspace: Workspace) -> FilesReplaced:
    """Have the run check these files: at once, or after the work that it is in the middle of."""
    position = reopen(journal.position, "")
    at_work = position.frames[""].step if _is_at_work(position, definition) else None
    first = _first_to_judge(journal, definition, at_work)
    if first is None or at_work:
        return FilesReplaced(workspace=workspace, revisit=first)
    return FilesReplaced(workspace=workspace, step=first)


def _first_to_judge(journal: FoldedJournal, definition: Definition, at_work: str | None) -> str | None:
    """Give the top-level step with which the judging begins. None means that nothing has been judged or written."""
    pipeline = definition.pipeline
    changed = _steps_that_wrote(journal, definition)
    judged = [one.attempt for one in journal.position.evidence]
    # A component that has not finished may have done its work and its checks already.
    inside = [path_of(top_level_attempt(attempt)) for attempt in judged if scope_of(attempt)]
    if not changed:
        if inside:
            return inside[-1]
        return path_of(judged[0]) if judged and not at_work else None
    step = pipeline.step(_last_before_the_gates(pipeline, [*changed, *filter(None, [at_work])]))
    has_gates_to_come = step.id == at_work and step.id not in inside
    if _holds_a_gate(pipeline, step) and not (isinstance(step, MapStep) or has_gates_to_come):
        return step.id
    following = target(pipeline.steps, step, "ok")
    return None if following == END else following


def _steps_that_wrote(journal: FoldedJournal, definition: Definition) -> list[str]:
    wrote = []
    tree = ""
    for entry in journal.standing():
        if isinstance(entry, Admitted | FilesReplaced):
            tree = snapshot_of(entry.workspace).tree
        elif isinstance(entry, Finished) and not scope_of(entry.attempt) and not entry.detour:
            before, tree = tree, snapshot_of(entry.result.workspace).tree
            step = path_of(entry.attempt)
            if entry.result.outcome == "ok" and (tree != before or step in definition.writers):
                wrote.append(step)
    return wrote


def step_for_a_follow_up(journal: FoldedJournal, definition: Definition) -> str | None:
    """Give the top-level step whose agent takes a follow-up. None means that the run has not got to one."""
    pipeline = definition.pipeline
    agents = [entry.attempt for entry in journal.standing() if isinstance(entry, AgentReady)]
    ran = [path_of(top_level_attempt(attempt)) for attempt in agents]
    wrote = [
        name for name, attempt in zip(ran, agents, strict=True) if path_of(attempt) in definition.writers
    ]
    # Going back to a map would do all of its branches again.
    alone = [name for name in wrote if not isinstance(pipeline.step(name), MapStep)]
    spare = [step.id for step in pipeline.steps if step.id in definition.writers]
    left = journal.position.frames[""].left
    finished = left is not None and left.error is None
    if wrote:
        return _last_before_the_gates(pipeline, alone or spare or wrote)
    return next(iter(spare or ran[::-1]), None) if finished else None


def _is_at_work(position: Position, definition: Definition) -> bool:
    frame = position.frames[position.main_scope()]
    if frame.left:
        return False
    path = f"{path_of(position.main_scope())}/{frame.step}".removeprefix("/")
    return path in definition.writers or isinstance(definition.pipeline.step(path), MapStep)


def _last_before_the_gates(pipeline: Pipeline, steps: list[str]) -> str:
    """Choose the last of the steps after which come all the checks, reviews and approvals that follow the first."""
    gates = _gates_from(pipeline, steps[0])
    return next(name for name in reversed(steps) if gates <= _gates_from(pipeline, name))


def _gates_from(pipeline: Pipeline, first: str) -> set[str]:
    left = {step.id: step for step in pipeline.steps}
    gates = set()
    todo: list[str | None] = [first]
    while todo:
        step = left.pop(todo.pop() or END, None)
        if step is None:
            continue
        if _holds_a_gate(pipeline, step):
            gates.add(step.id)
        todo += [
            target(pipeline.steps, step, one) for one in step.own_outcomes if one in (*SUCCESSES, "false")
        ]
    return gates


def _holds_a_gate(pipeline: Pipeline, step: Step) -> bool:
    if isinstance(step, VerifyStep):
        return step.expect == "pass"
    if isinstance(step, AgentStep):
        return step.verdict
    return isinstance(step, ApprovalStep) or any(
        _holds_a_gate(pipeline, one) for one in pipeline.inner_steps(step)
    )
