"""Judging a step of a plan, or a spec of a chain, on its acceptance criteria."""

from towpath import catalog
from towpath.contracts.pipeline.definition import writers_in
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Project
from towpath.contracts.pipeline.steps import AgentStep, Step
from towpath.contracts.run.routing import END
from towpath.contracts.text import clip
from towpath.language.roles import agents_of

_TASK_AS_CRITERION = 4000


def with_acceptance(pipeline: Pipeline, project: Project, criteria: list[str], task: str) -> Pipeline:
    """Add a last step that judges the criteria, and that every success goes through.

    With no criteria, only work that changed nothing is judged, on whether its task was done already.
    A pipeline in which no agent writes is left as it is: nobody there could be sent back.
    """
    writers = writers_in(pipeline, agents_of(pipeline, project))
    holding = {path.partition("/")[0] for path in writers}
    # An agent at the top level is sent back sooner than a whole component or map.
    writing = [step.id for step in pipeline.steps if step.id in writers]
    writing = writing or [step.id for step in pipeline.steps if step.id in holding]
    if not writing:
        return pipeline
    judge = AgentStep.model_validate(catalog.table("acceptance"))
    while any(step.id == judge.id for step in pipeline.steps):
        judge = judge.but(id=f"{judge.id}_")
    judge = judge.but(criteria=criteria, next={"blocker": writing[-1]})
    if not criteria:
        judge = judge.but(
            criteria=[f"This is done already: {clip(task, _TASK_AS_CRITERION)}"], when="not diff"
        )
    return pipeline.but(steps=[*(_leading_to(judge.id, step) for step in pipeline.steps), judge])


def _leading_to(judge: str, step: Step) -> Step:
    routes = {outcome: judge if to == END else to for outcome, to in step.routes.items()}
    if step.ends_scope and step.own_outcomes == ["ok"]:
        routes["ok"] = judge
    return step if routes == step.routes else step.but(next=routes)
