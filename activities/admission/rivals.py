"""`fork --best-of`: the rest of an agent's step becomes a map of rivals, of which one is kept."""

from towpath import catalog
from towpath.activities.admission.draft import Draft
from towpath.activities.agent.engines import fit_agent
from towpath.activities.runtime.settings import WorkerSettings
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Project
from towpath.contracts.pipeline.steps import ComponentStep, MapStep, Step, VerifyStep
from towpath.contracts.requests import ForkRequest
from towpath.contracts.roles import Agent
from towpath.contracts.run.attempt_ids import path_of, scope_of
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import Begun, Entry, Finished, Goto, Result
from towpath.contracts.run.routing import END, target
from towpath.language.loading import load_pipeline
from towpath.language.roles import agents_of

_KEEP = "keep-best"


def set_up_rivals(
    settings: WorkerSettings, request: ForkRequest, journal: FoldedJournal, attempt: str, draft: Draft
) -> list[Entry]:
    """Change the draft's pipeline, and give the entries that send the attempt's scope to the rivals."""
    assert request.best_of
    definition = draft.definition
    path = path_of(attempt)
    frame = journal.position.frames[scope_of(attempt)]
    if path not in definition.writers:
        raise InvalidInput(f"rivals are agents that change the files, and {attempt} is none", "unknown_cut")
    if request.reload or request.checks is not None or request.setup is not None:
        raise InvalidInput("rivals keep their source's settings; fork with the new settings first")
    if frame.open and frame.open.stop:
        raise InvalidInput(
            "the agent had finished by that turn; choose an earlier one, or give --message", "unknown_cut"
        )
    parent = path.rpartition("/")[0]
    built_in = load_pipeline("best-of", catalog.pipelines()["best-of"], Project())
    block = definition.pipeline.block(parent)
    step = definition.pipeline.step(path)
    number = 1 + sum(one.id.startswith("rivals") for _, one in definition.pipeline.walk())
    rivals = MapStep(
        id=f"rivals{number}",
        kind="map",
        over=list(range(1, request.best_of + 1)),
        steps=_with_its_checks(definition, block, step),
        concurrency=request.best_of,
        join="rivals",
    )
    onward = target(block, step, "ok") or END
    inputs = {"rivals": f"{{{{ steps.{rivals.id}.output }}}}", "by": request.judge}
    keep = ComponentStep.model_validate(
        {"id": f"keep{number}", "kind": "component", "use": _KEEP, "with": inputs, "next": onward}
    )
    index = block.index(step)
    itself = step.but(next=step.routes | {"ok": onward})
    pipeline = _with_block(
        definition.pipeline, parent, [*block[:index], itself, rivals, keep, *block[index + 1 :]]
    )
    pipeline = pipeline.but(components={_KEEP: built_in.components[_KEEP]} | pipeline.components)

    writer = definition.agents[path]
    judge = agents_of(built_in, Project())["keep/judge"]
    judge = judge.but(model=writer.model, engine=writer.engine, connection=writer.connection)
    added: dict[str, Agent] = {}
    # A component may be used in several places, and each now has these steps.
    for inner, _ in pipeline.walk():
        if inner.endswith(f"{rivals.id}/{step.id}"):
            added[inner] = definition.agents[inner.removesuffix(f"{rivals.id}/{step.id}") + step.id]
        elif inner.endswith(f"{keep.id}/judge"):
            added[inner] = fit_agent(settings, inner, judge, draft.budget)
    starts = definition.rival_starts
    if frame.open and frame.open.agent:
        shared = draft.facts.blob(frame.open.agent.but(cursor=frame.open.cursor))
        starts = starts | {f"{parent}/{rivals.id}/{step.id}".removeprefix("/"): shared}
    draft.definition = definition.but(
        pipeline=pipeline, agents=definition.agents | added, rival_starts=starts
    )
    result = Result(
        outcome="skipped", workspace=frame.latest, summary=f"{request.best_of} rivals go on from here"
    )
    handed_on = Finished(attempt=attempt, result=result, route=Goto(step=rivals.id))
    return [handed_on] if frame.open else [Begun(attempt=attempt), handed_on]


def _with_its_checks(definition: Definition, block: list[Step], step: Step) -> list[Step]:
    """A rival is the step and the checks that follow it at once, or else the project's."""
    by_id = {one.id: one for one in block}
    checks: list[Step] = []
    following = by_id.pop(target(block, step, "ok") or END, None)
    while isinstance(following, VerifyStep):
        back = {"fail": step.id} if following.routes.get("fail") == step.id else {}
        checks.append(following.but(next=back, proves=None))
        following = by_id.pop(target(block, following, "ok") or END, None)
    if not checks and definition.checks:
        checks = [VerifyStep(id=f"{step.id}_check", kind="verify", next={"fail": step.id})]
    return [step.but(next={}, when=None), *checks]


def _with_block(pipeline: Pipeline, path: str, steps: list[Step]) -> Pipeline:
    """Replace the steps inside the step at `path`."""
    if not path:
        return pipeline.but(steps=steps)
    owner = pipeline.step(path)
    if isinstance(owner, ComponentStep):
        used = pipeline.components[owner.use].but(steps=steps)
        return pipeline.but(components=pipeline.components | {owner.use: used})
    parent = path.rpartition("/")[0]
    around = [one.but(steps=steps) if one is owner else one for one in pipeline.block(parent)]
    return _with_block(pipeline, parent, around)
