"""What a plan can be about. A new kind of subject implements `Subject`, and is listed in `SUBJECTS`."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Protocol

from towpath.activities.context import WorkerContext
from towpath.activities.planning.subjects.data import DataFolder
from towpath.activities.planning.subjects.idea import Idea
from towpath.activities.planning.subjects.repository import Repository
from towpath.contracts.pipeline.project import Project
from towpath.contracts.planner.rules import PlanRules
from towpath.contracts.plans import Issue, PlanRequest, PlanStep, SubjectKind
from towpath.contracts.run.workspace import Source
from towpath.store.facts import Facts


class Subject(Protocol):
    """One version of a repository, a data folder, or the like."""

    source: Source
    """The files that the planner's tools read."""
    version: str
    project: Project
    templates: dict[str, str]

    @classmethod
    async def pin(cls, worker: WorkerContext, request: PlanRequest, facts: Facts) -> "Subject": ...

    async def profile(self) -> list[str]:
        """List facts about the subject, one a line, the most important first."""

    def inventories(self) -> dict[str, Callable[[], Awaitable[list[str]]]]: ...

    @staticmethod
    def issues(step: PlanStep, ground: PlanRules) -> Iterator[Issue]:
        """What is wrong with a step's needs, beyond what is wrong for any subject."""


SUBJECTS: dict[SubjectKind, type[Subject]] = {"repository": Repository, "data": DataFolder, "idea": Idea}
