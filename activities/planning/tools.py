"""The planner's tools. The terminal ones only check and record: none writes, and none ends the run."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, cast

from pydantic import ConfigDict, Field

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.tools import paths
from towpath.activities.agent.tools.dispatch import ToolCall
from towpath.activities.agent.tools.list_files import ListFiles
from towpath.activities.agent.tools.read_file import ReadFile
from towpath.activities.agent.tools.read_tool_output import ReadToolOutput
from towpath.activities.agent.tools.report_blocker import ReportBlocker
from towpath.activities.agent.tools.search import Search as SearchFiles
from towpath.activities.agent.tools.tool import Answer, Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.agent.tools.toolbox import declare
from towpath.activities.connections.tool_result import ToolError, ToolResult
from towpath.activities.planning.subjects.protocol import SUBJECTS
from towpath.activities.workspace.git import trees
from towpath.contracts.planner.rules import (
    MOST_REFUSALS,
    TOOL_BUDGETS,
    Search,
    TerminalCall,
    is_placeholder,
    knowledge_id,
)
from towpath.contracts.planner.validation import Citable, check_plan
from towpath.contracts.plans import Plan
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import Stop
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import encodable

_MOST_FACTS = 50
_KEPT_ISSUES = 5


class Lookup(Tool):
    name = "lookup"
    description = (
        "Search the profile and the inventories, also the parts that the brief left out. Each fact comes with "
        "an id that a step can cite."
    )

    query: str = Field(max_length=500, description="Words that must all occur.")

    async def run(self, use: ToolUse) -> str:
        planner = cast(PlannerToolCall, use)
        listed = [
            f"{inventory.name}: {item}"
            for inventory in planner.planning.ground.inventories
            for item in inventory.items
        ]
        found = [
            fact
            for fact in (*planner.planning.facts, *listed)
            if all(word in fact.lower() for word in self.query.lower().split())
        ]
        shown = {knowledge_id(fact): fact for fact in found[:_MOST_FACTS]}
        planner.search = planner.search.but(returned=list(dict.fromkeys([*planner.search.returned, *shown])))
        more = [f"[{len(found) - _MOST_FACTS} more; narrow the query.]"] if len(found) > _MOST_FACTS else []
        return (
            "\n".join([*(f"[claim: {name}] {fact}" for name, fact in shown.items()), *more]) or "No matches."
        )


class SubmitPlan(Tool):
    name = "submit_plan"
    description = (
        "Have a plan checked and recorded. It gives back every issue with its path. A plan that is accepted "
        "ends your work."
    )

    # `check_plan` judges the arguments, and repairs what it can.
    model_config = ConfigDict(extra="ignore")

    @classmethod
    def declared(cls, agent: Agent) -> dict[str, Any]:
        plan = Plan.model_json_schema()
        schema = {
            "type": "object",
            "$defs": plan.pop("$defs"),
            "properties": {"plan": plan},
            "required": ["plan"],
        }
        return super().declared(agent) | {"input_schema": schema}

    async def run(self, use: ToolUse) -> str:
        planner = cast(PlannerToolCall, use)
        submitted = use.call["input"].get("plan", use.call["input"])
        source = use.effect.config.source
        ground = planner.planning.ground
        snapshots = use.worker.snapshots(source)
        seen = snapshot_of(use.cursor.workspace)
        await snapshots.ensure(seen)
        files = {item.path: item.blob for item in await trees.items(snapshots.git, seen.tree)}
        checked = await asyncio.to_thread(
            check_plan,
            *(submitted, ground, Citable(files, planner.search.returned), planner.search.templates),
            lambda step: SUBJECTS[ground.subject].issues(step, ground),
        )
        plan = use.effect.facts.blob(checked.plan) if checked.plan else ""
        made = TerminalCall(tool="submit_plan", value=plan, issues=checked.issues[:_KEPT_ISSUES])
        templates = {step: name for step, name in checked.templates.items() if name in ground.templates}
        planner.search = planner.search.but(terminal=[*planner.search.terminal, made], templates=templates)
        report = {
            "accepted": bool(plan),
            "issues": [issue.model_dump() for issue in checked.issues],
            "repairs": checked.repairs,
        }
        if not plan:
            raise ToolError(json.dumps(report, ensure_ascii=False))
        return json.dumps(report, ensure_ascii=False)


class _Statement(Tool):
    """A terminal tool that records one text. An empty one is recorded too, as a call that failed."""

    argument: ClassVar[str]
    model_config = ConfigDict(extra="ignore")

    @classmethod
    def declared(cls, agent: Agent) -> dict[str, Any]:
        schema = {
            "type": "object",
            "properties": {cls.argument: {"type": "string"}},
            "required": [cls.argument],
        }
        return super().declared(agent) | {"input_schema": schema}

    async def run(self, use: ToolUse) -> str:
        planner = cast(PlannerToolCall, use)
        text = use.call["input"].get(self.argument)
        said = ""
        if isinstance(text, str) and not is_placeholder(text):
            said = encodable(text).strip()[:4000]
        made = TerminalCall(tool=use.call["name"], value=said)
        planner.search = planner.search.but(terminal=[*planner.search.terminal, made])
        if not said:
            raise ToolError(catalog.note("placeholder", what=self.argument))
        return catalog.note("recorded")


class RequestClarification(_Statement):
    name = "request_clarification"
    description = (
        "Record one question for the person who set the goal, with the readings that you see. It is put to "
        "them if you end with no accepted plan."
    )
    argument = "question"


class ReportPlanBlocker(_Statement):
    name = ReportBlocker.name
    description = ReportBlocker.description
    argument = "reason"


class ReadAndClaim(ReadFile):
    """`read_file`, with an id by which a plan's step can cite the file."""

    async def run(self, use: ToolUse) -> ToolResult:
        read = await super().run(use)
        async with use.files() as checkout:
            worktree = checkout.directory.worktree
            path = paths.resolve(worktree.folder, self.path)
            entry = await worktree.git.text("ls-files", "--stage", "--", f":(literal){path}")
        return replace(read, text=f"[claim: {path}@{entry[7:19]}]\n{read.text}") if entry else read


_IN_ORDER: tuple[type[Tool], ...] = (
    ReadAndClaim, SearchFiles, ListFiles, Lookup, ReadToolOutput, SubmitPlan, RequestClarification,
    ReportPlanBlocker,
)  # fmt: skip


def planner_tools(agent: Agent) -> list[dict[str, Any]]:
    return declare(_IN_ORDER, agent)


class PlannerToolCall(ToolCall):
    """A planner's call. It counts against the planner's budgets, which the cursor's `memory` holds."""

    tools: ClassVar[Mapping[str, type[Tool]]] = {tool.name: tool for tool in _IN_ORDER}

    def __init__(self, effect: EffectBuilder) -> None:
        super().__init__(effect)
        assert effect.config.planning
        self.planning = effect.config.planning
        self.search = Search()

    async def answer(self) -> Answer:
        assert self.cursor.memory
        self.search = await self.worker.store.facts.value(self.cursor.memory, Search)
        try:
            return await self._answer_within_budgets()
        finally:
            self.cursor = self.cursor.but(memory=self.effect.facts.blob(self.search))

    async def _answer_within_budgets(self) -> Answer:
        if self.call["name"] in TOOL_BUDGETS or self.outside:
            self.search, refusal = self.search.admit(self.call["name"], self.call["input"])
            if refusal:
                raise ToolError(catalog.note(refusal))
        said = await super().answer()
        if not self.outside or not isinstance(said, ToolResult) or said.failed:
            return said
        claim = knowledge_id(said.text)
        self.search = self.search.but(returned=list(dict.fromkeys([*self.search.returned, claim])))
        return replace(said, text=f"[claim: {claim}]\n{said.text}")

    def conclude(self) -> Stop | None:
        last = self.search.terminal[-1:]
        if (
            any(call["name"] == SubmitPlan.name for call in self.calls)
            and last
            and last[0].tool == SubmitPlan.name
            and last[0].value
        ):
            return Stop(kind="done")
        if self.search.refusals >= MOST_REFUSALS and not self.search.nudged:
            return Stop(kind="done", code="search_refused")
        return None
