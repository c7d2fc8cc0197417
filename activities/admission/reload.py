"""Giving a fork the project's and the pipeline's files as they are now."""

from towpath.activities.admission.draft import Draft
from towpath.activities.admission.freeze_definition import admit_request
from towpath.activities.agent.engines import fit_agents
from towpath.activities.agent.tools.outside_call import with_outside_tools
from towpath.activities.run.context import RunContext
from towpath.contracts.delivery import SCORE_STEP
from towpath.contracts.errors import Refused
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.steps import Step
from towpath.contracts.requests import ForkRequest, StartRequest, todays_base
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import Admitted
from towpath.contracts.run.routing import END
from towpath.contracts.temporal.activity_stubs import OpenRequest
from towpath.store.moments import request_of

_RELOADED = (
    "hash",
    "checks",
    "environment",
    "variables",
    "merge",
    "work",
    "recipe",
    "skills",
    "execution",
    "instructions",
    "lessons",
)


async def reload(
    run: RunContext, opening: OpenRequest, request: ForkRequest, journal: FoldedJournal, draft: Draft
) -> None:
    """Admit the source's request again, and keep all of the result but its base."""
    worker = run.worker
    old = draft.definition
    asked = await request_of(worker.store, run.journal, run.definition)
    if asked is None:
        raise Refused("a planner run has no project settings to reload; start another")
    asked = asked.but(**request.model_dump(include={"checks", "setup"}, exclude_none=True))
    today = asked.but(base=todays_base(asked.base, old.source.branch))
    if isinstance(today, StartRequest):
        pipeline = request.pipeline or today.pipeline
        today = today.but(pipeline=pipeline, stands_on=None, follows=None, deliver="manual", caller=None)
        asked = asked.but(pipeline=pipeline)
    admission = await admit_request(worker, opening, today)
    new = admission.definition
    agents = fit_agents(worker.settings, new.pipeline, new.agents, request.budget.over(admission.budget))
    kept = _steps_to_keep(journal, old.pipeline, new.pipeline)
    pipeline_now = new.pipeline.but(
        steps=[*kept, *new.pipeline.steps], components=old.pipeline.components | new.pipeline.components
    )
    _check_fits(run.id, journal, old.pipeline, pipeline_now)
    draft.definition = old.but(
        pipeline=pipeline_now,
        agents=old.agents | await with_outside_tools(worker, agents),
        source=old.source.but(exclude=new.source.exclude),
        commit=new.commit.but(archive=old.commit.archive, message=old.commit.message),
        request=asked,
        **{name: getattr(new, name) for name in _RELOADED},
    )
    # A cap that a person has set since the start outranks the files.
    first = run.journal.entries[0]
    if isinstance(first, Admitted) and draft.budget == first.budget:
        draft.budget = admission.budget.explicit()
    for option, given, own in (
        ("--check", asked.checks, request.checks),
        ("--setup", asked.setup, request.setup),
    ):
        if given is not None and own is None:
            draft.notices.append(f"the run was started with {option}, which still replaces the project's")


def _steps_to_keep(journal: FoldedJournal, old: Pipeline, new: Pipeline) -> list[Step]:
    """A top-level step that has run and has been taken out stays, switched off, since the journal names it."""
    named = {attempt.step for attempt in journal.position.attempts} | {journal.position.frames[""].step}
    remaining = {step.id for step in new.steps}
    kept = []
    for index, step in enumerate(old.steps):
        if step.id not in remaining and (step.id in named or step.id == SCORE_STEP):
            onward = next((later.id for later in old.steps[index + 1 :] if later.id in remaining), END)
            kept.append(step.but(enabled=False, next=dict.fromkeys(("ok", "skipped"), onward)))
    return kept


def _check_fits(run: str, journal: FoldedJournal, old: Pipeline, new: Pipeline) -> None:
    kinds = {path: step.kind for path, step in new.walk()}
    for attempt in journal.position.attempts:
        if kinds.get(attempt.step) != old.step(attempt.step).kind:
            raise Refused(
                f"{attempt.step} has run, and the pipeline no longer has it as a step of that kind; "
                f"`towpath retry {run}` starts afresh",
                "pipeline_changed",
            )
