"""All that a run depends on, frozen at admission."""

from datetime import datetime

from pydantic import JsonValue

from towpath.contracts.base import Model
from towpath.contracts.execution import Execution
from towpath.contracts.pipeline import Pipeline
from towpath.contracts.planning import Planning
from towpath.contracts.project import Environment, MergePolicy
from towpath.contracts.roles import Agent
from towpath.contracts.steps import VerifyStep
from towpath.contracts.workspace import Source


class Author(Model):
    name: str
    email: str
    date: datetime


class Definition(Model):
    pipeline: Pipeline
    hash: str
    """Of the pipeline in canonical form, as `validate` prints it."""
    agents: dict[str, Agent]
    """By step path."""
    checks: list[str]
    environment: Environment
    task: str
    variables: dict[str, JsonValue]
    source: Source
    author: Author
    unattended: bool = False
    merge: MergePolicy = MergePolicy()
    follows: str | None = None
    """The branch of the pull request that it adds to."""
    planning: Planning | None = None
    execution: Execution | None = None

    def task_in(self, scope: str) -> str:
        job = self.execution.job_of(scope) if self.execution else None
        return job.task if job else self.task

    def checks_in(self, scope: str) -> list[str]:
        job = self.execution.job_of(scope) if self.execution else None
        return job.checks if job else self.checks

    @property
    def literal_checks(self) -> list[str]:
        """The commands of its verify steps that need no run to fill them in."""
        steps = (step for _, step in self.pipeline.walk() if isinstance(step, VerifyStep))
        wanted = (step for step in steps if step.enabled and step.expect == "pass" and not step.network)
        return [one for step in wanted for one in step.commands or [] if "{{" not in one and "{%" not in one]
