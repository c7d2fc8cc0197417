"""The planner's rules: what it knows, how far it may search, and which of its calls counts."""

import re
from collections.abc import Sequence
from typing import Literal

from towpath.contracts.base import Model, digest
from towpath.contracts.plans import Issue, Resources, SubjectKind

PLANNER_ROLE = "planner"
PLANNER_STEP = "plan"
"""The id of a planner run's agent step."""

TOOL_BUDGETS = {"read_file": 250, "search": 60, "list_files": 30, "lookup": 40, "read_tool_output": 60}
OUTSIDE_BUDGET = 40
MOST_REFUSALS = 6
NUDGED_REQUESTS = 3

_FILLER = {
    "todo", "tbd", "tba", "fixme", "placeholder", "test", "testing", "none", "null", "na", "n", "a", "foo", "bar",
    "asdf", "string", "text", "question", "reason", "blocker", "lorem", "ipsum", "your", "insert", "here", "dummy",
}  # fmt: skip


class Profile(Model):
    """What is stored about one version of a subject."""

    version: str
    status: Literal["ready", "pending", "failed"]
    facts: list[str] = []
    failure: str = ""


class Knowledge(Model):
    status: Literal["ready", "provisional", "pending", "failed", "absent"]
    profile: Profile | None = None


def knowledge_of(stored: Sequence[Profile], version: str) -> Knowledge:
    """The best that the stored profiles, newest first, say about this version."""
    own = {profile.status: profile for profile in stored if profile.version == version}
    if "ready" in own:
        return Knowledge(status="ready", profile=own["ready"])
    stale = next((profile for profile in stored if profile.status == "ready"), None)
    if stale:
        return Knowledge(status="provisional", profile=stale)
    best = own.get("failed") or own.get("pending")
    if best:
        return Knowledge(status=best.status, profile=best)
    return Knowledge(status="absent")


class Inventory(Model):
    name: str
    items: list[str] = []
    failure: str = ""


class PlanRules(Model):
    """What a plan is checked against."""

    subject: SubjectKind
    roles: list[str]
    templates: list[str]
    ceiling: Resources
    inventories: list[Inventory] = []


class Planning(Model):
    """The part of a definition that makes a run a planner run."""

    ground: PlanRules
    """What the plan is checked against."""
    snapshot: str
    parent: str | None
    facts: list[str]
    prompt: str
    """The hash of the blob that holds the planner's first message."""
    templates: dict[str, str]
    """The template that each step of the parent plan had."""
    timeout: float


class TerminalCall(Model):
    tool: Literal["submit_plan", "request_clarification", "report_blocker"]
    value: str = ""
    """The blob of a plan, or the question or reason; empty if the call was not accepted."""
    issues: list[Issue] = []


class Search(Model):
    """What a planner has done so far. It is kept beside the conversation, so compaction loses none of it."""

    calls: dict[str, int] = {}
    used: dict[str, int] = {}
    refusals: int = 0
    returned: list[str] = []
    """The ids that a knowledge tool gave."""
    templates: dict[str, str] = {}
    terminal: list[TerminalCall] = []
    nudged: bool = False

    def admit(self, tool: str, arguments: object) -> "tuple[Search, str | None]":
        """Count a search call, and name the rule that refuses it, if one does."""
        key = digest(tool, arguments)[:10]
        if self.nudged or self.refusals >= MOST_REFUSALS:
            return self, "search_closed"
        if self.calls.get(key, 0) >= 2:
            return self.but(refusals=self.refusals + 1), "search_repeated"
        if self.used.get(tool, 0) >= TOOL_BUDGETS.get(tool, OUTSIDE_BUDGET):
            return self.but(refusals=self.refusals + 1), "search_spent"
        calls = {key: self.calls.get(key, 0) + 1}
        used = {tool: self.used.get(tool, 0) + 1}
        return self.but(calls=self.calls | calls, used=self.used | used), None


def select_outcome(calls: Sequence[TerminalCall]) -> TerminalCall | None:
    """The last accepted plan, else the last clarification, else the first blocker."""
    for tool, index in (("submit_plan", -1), ("request_clarification", -1), ("report_blocker", 0)):
        accepted = [call for call in calls if call.tool == tool and call.value]
        if accepted:
            return accepted[index]
    return None


def is_placeholder(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text.lower())
    return all(word in _FILLER or (word.isascii() and len(set(word)) == 1) for word in words)


def knowledge_id(fact: str) -> str:
    return f"k-{digest(fact)[:10]}"
