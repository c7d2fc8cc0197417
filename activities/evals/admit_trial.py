"""How a trial of an evaluation differs from any other run: it cannot look the answer up, and it acts nowhere."""

from towpath.activities.admission.admit_pipeline import admit_pipeline
from towpath.activities.admission.freeze_definition import Admission
from towpath.activities.context import WorkerContext
from towpath.activities.steps.recorded_steps import acts_outside
from towpath.contracts.pipeline.steps import ActionStep, Step, VerifyStep
from towpath.contracts.requests import StartRequest
from towpath.contracts.roles import Agent
from towpath.contracts.temporal.activity_stubs import OpenRequest


async def admit_trial(worker: WorkerContext, opening: OpenRequest, request: StartRequest) -> Admission:
    admission = await admit_pipeline(worker, opening, request)
    definition = admission.definition
    # The repository's later commits hold the answer, so the trial gets a mirror that ends at its base.
    source = definition.source.but(sealed=True)
    agents = {path: _offline(agent) for path, agent in definition.agents.items()}
    environment = definition.environment.but(granted=False) if agents else definition.environment
    admission.definition = definition.but(source=source, agents=agents, environment=environment)
    return admission


def why_not_in_a_trial(step: Step) -> str | None:
    # A trial has no pull request. `publish` only says so, and its pipeline has a route for that outcome.
    is_harmless = isinstance(step, VerifyStep) or (isinstance(step, ActionStep) and step.do == "publish")
    if acts_outside(step) and not is_harmless:
        return "an evaluation does nothing outside"
    return None


def _offline(agent: Agent) -> Agent:
    """A registry has the project's later releases, and so the answer."""
    return agent.but(
        permissions=agent.permissions.but(network=False),
        tools=[],
        approve=[],
        delegates={name: _offline(one) for name, one in agent.delegates.items()},
        panel=[_offline(one) for one in agent.panel],
    )
