"""All that a run depends on, frozen at admission."""

import re
from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from towpath.contracts.base import Model, added_field
from towpath.contracts.files import Attachment
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.pipeline.applicability import Work
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import CommitSettings, Environment, MergePolicy, PullSettings, Recipe
from towpath.contracts.pipeline.steps import AgentStep, ComponentStep, VerifyStep
from towpath.contracts.planner.rules import Planning
from towpath.contracts.planner.scheduling import Execution
from towpath.contracts.plans import PlanRunRequest
from towpath.contracts.requests import Rerun, StartRequest
from towpath.contracts.roles import Agent, Skill
from towpath.contracts.run.instructions import Instructions
from towpath.contracts.run.statements import Briefing
from towpath.contracts.run.workspace import Source
from towpath.contracts.state import Delivery

RunKindName = Literal["pipeline", "planner", "plan_run", "trial"]


class Author(Model):
    name: str
    email: str
    date: datetime


class BasePullRequest(Model):
    """The pull request that a run started from."""

    number: int
    url: str
    title: str
    body: str
    head: str
    base: str
    """The merge base of the pull request and its target."""
    diff: str


class CommitPolicy(Model):
    """How a run's commit and pull request are made."""

    settings: CommitSettings = CommitSettings()
    pull: PullSettings = PullSettings()
    sign: bool = False
    recent: list[str] = []
    """The subjects of the base's latest commits, whose style the agent follows."""
    message: str | None = None
    """The message that a person gave at the start."""
    archive: str | None = None
    """Where an earlier run on the same branch put the spec, which replaces the pipeline's `archive`."""


class Lessons(Model):
    """What a run of `learn` has read."""

    runs: list[str]
    until: int
    """The place in the journals up to which it has read."""


class Playback(Model):
    """The recording that a rerun plays."""

    by: str
    """The rerun. A fork of it calls the model."""
    head: str
    """The recorded run's last journal entry."""
    asked: Rerun


class Definition(Model):
    pipeline: Pipeline
    hash: str
    """The hash of the pipeline in canonical form, as `towpath validate` prints it."""
    agents: dict[str, Agent]
    """The settings of each agent step, by the step's path."""
    checks: list[str]
    environment: Environment
    task: str
    variables: dict[str, JsonValue]
    source: Source
    author: Author
    unattended: bool = False
    merge: MergePolicy = MergePolicy()
    follows: str | None = None
    """The branch of an earlier run, to which this run adds a commit."""
    pull: BasePullRequest | None = None
    work: list[Work] = []
    """The kinds of work that the task touches. It is empty if any of the task's services is unknown."""
    credential: str | None = None
    recipe: Recipe | None = None
    skills: list[Skill] = []
    planning: Planning | None = None
    execution: Execution | None = None
    briefing: Briefing | None = added_field(None)
    commit: CommitPolicy = added_field(CommitPolicy())
    request: StartRequest | PlanRunRequest | None = added_field(None)
    """What was asked for, from which a retry or a reload is made. Release 0.1.0 did not keep it."""
    takes_over: Delivery | None = added_field(None)
    """Another run's delivery, whose commit this run replaces on its pull request."""
    diff_base: str | None = added_field(None)
    """The commit that reviewers see the change against, if the branch had commits before the base."""
    instructions: Instructions = added_field(Instructions())
    attachments: list[Attachment] = added_field([])
    playback: Playback | None = added_field(None)
    rival_starts: dict[str, str] = added_field({})
    """For a step whose rivals go on from the middle of an attempt, the hash of the entry that they all begin with."""
    lessons: Lessons | None = added_field(None)

    def branch_of(self, run: str) -> str:
        if self.takes_over:
            return self.takes_over.branch
        return self.follows or self.commit.settings.branch_of(run)

    @property
    def kind(self) -> RunKindName:
        if self.planning:
            return "planner"
        if self.source.sealed:
            return "trial"
        return "plan_run" if self.execution else "pipeline"

    @property
    def writers(self) -> set[str]:
        """The paths of the agent steps that change the source."""
        return writers_in(self.pipeline, self.agents)

    def task_in(self, scope: str) -> str:
        job = self.execution.step_of(scope) if self.execution else None
        return job.task if job else self.task

    def checks_in(self, scope: str) -> list[str]:
        job = self.execution.step_of(scope) if self.execution else None
        return job.checks if job else self.checks

    def spec_folder_in(self, scope: str) -> str:
        """The steps of a plan run at once and are merged, so each keeps its documents apart."""
        job = self.execution.step_of(scope) if self.execution and self.pipeline.archive else None
        return f"{SPEC_FOLDER}/{job.id}" if job else SPEC_FOLDER

    def literal(self, path: str, template: str | None) -> str | None:
        """What a step's template gives, if it is plain text or only hands on an input that is."""
        name = re.fullmatch(r"\{\{ *(\w+) *\}\}", template or "")
        if name is None:
            return None if "{" in (template or "") else template
        parent = path.rpartition("/")[0]
        if not parent:
            given = self.variables.get(name[1])
            return given if isinstance(given, str) else None
        owner = self.pipeline.step(parent)
        if isinstance(owner, ComponentStep):
            given = (self.pipeline.components[owner.use].variables | owner.inputs).get(name[1])
            template = given if isinstance(given, str) else None
        return self.literal(parent, template)

    @property
    def required_checks(self) -> list[str]:
        """The commands that any commit of this run must pass, whichever of them its steps have run."""
        return [] if self.pipeline.unverified else self.checks

    @property
    def all_checks(self) -> list[str]:
        """The project's checks, and the commands of the verify steps as they are written."""
        steps = (step for _, step in self.pipeline.walk() if isinstance(step, VerifyStep))
        return [*self.checks, *(command for step in steps for command in step.commands or [])]


def writers_in(pipeline: Pipeline, agents: dict[str, Agent]) -> set[str]:
    return {
        path
        for path, step in pipeline.walk()
        if isinstance(step, AgentStep)
        and step.enabled
        and not step.drops_changes
        and agents[path].permissions.access == "write"
    }
