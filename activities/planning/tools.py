"""The planner's tools. The terminal ones only check and record: none writes, and none ends the run."""

import asyncio
import json
from dataclasses import replace
from typing import Any

from pydantic import Field

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.tools import declarations, paths
from towpath.activities.agent.tools.declarations import ReadFile, ToolError
from towpath.activities.agent.tools.dispatch import Answer, ToolCall
from towpath.activities.agent.tools.results import ToolResult
from towpath.activities.planning.subjects.protocol import SUBJECTS
from towpath.activities.workspace.git import trees
from towpath.contracts.base import Input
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
from towpath.contracts.run.agent import AgentResult, Cursor, Stop
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import encodable
from towpath.store.facts import Message

_MOST_FACTS = 50
_KEPT_ISSUES = 5
_SAID = {"request_clarification": "question", "report_blocker": "reason"}


class Lookup(Input):
    query: str = Field(max_length=500, description="Words that must all occur.")


def planner_tools(agent: Agent) -> list[dict[str, Any]]:
    plan = Plan.model_json_schema()
    schemas = {
        name: declarations.schema_of(declarations.ARGUMENTS.get(name, Lookup)) for name in TOOL_BUDGETS
    }
    schemas["submit_plan"] = {
        "type": "object",
        "$defs": plan.pop("$defs"),
        "properties": {"plan": plan},
        "required": ["plan"],
    }
    for name, key in _SAID.items():
        schemas[name] = {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
    return declarations.declared(schemas, agent)


class PlannerToolCall(ToolCall):
    def __init__(self, effect: EffectBuilder) -> None:
        super().__init__(effect)
        assert effect.config.planning
        self.planning = effect.config.planning
        self.search = Search()

    async def make(self) -> AgentResult:
        assert self.cursor.memory
        self.search = await self.worker.store.facts.value(self.cursor.memory, Search)
        return await super().make()

    async def answer(self, call: Message) -> Answer:
        name = call["name"]
        arguments = call["input"]
        if name == "submit_plan":
            return await self._submit_plan(arguments.get("plan", arguments))
        if name in _SAID:
            return self._record(name, arguments.get(_SAID[name]))
        if name in TOOL_BUDGETS or self.outside(call):
            self.search, refusal = self.search.admit(name, arguments)
            if refusal:
                raise ToolError(catalog.note(refusal))
        if name == "lookup":
            return self._lookup(self.parse(call, Lookup))
        said = await super().answer(call)
        if not isinstance(said, ToolResult) or said.failed:
            return said
        if self.outside(call):
            claim = knowledge_id(said.text)
            self.search = self.search.but(returned=list(dict.fromkeys([*self.search.returned, claim])))
            return replace(said, text=f"[claim: {claim}]\n{said.text}")
        if name == "read_file":
            return replace(said, text=await self._claim(self.parse(call, ReadFile)) + said.text)
        return said

    def conclude(self) -> Stop | None:
        over = self.search.refusals >= MOST_REFUSALS and not self.search.nudged
        return Stop(kind="done", code="search_refused") if over else None

    def moved(self) -> Cursor:
        return self.cursor.but(memory=self.effect.facts.blob(self.search))

    async def _submit_plan(self, submitted: Any) -> str:
        source = self.effect.config.source
        ground = self.planning.ground
        snapshots = self.worker.snapshots(source)
        seen = snapshot_of(self.cursor.workspace)
        await snapshots.ensure(seen)
        files = {item.path: item.blob for item in await trees.items(snapshots.git, seen.tree)}
        checked = await asyncio.to_thread(
            check_plan,
            *(submitted, ground, Citable(files, self.search.returned), self.search.templates),
            lambda step: SUBJECTS[ground.subject].issues(step, ground),
        )
        plan = self.effect.facts.blob(checked.plan) if checked.plan else ""
        made = TerminalCall(tool="submit_plan", value=plan, issues=checked.issues[:_KEPT_ISSUES])
        templates = {step: name for step, name in checked.templates.items() if name in ground.templates}
        self.search = self.search.but(terminal=[*self.search.terminal, made], templates=templates)
        report = {
            "accepted": bool(plan),
            "issues": [issue.model_dump() for issue in checked.issues],
            "repairs": checked.repairs,
        }
        if not plan:
            raise ToolError(json.dumps(report, ensure_ascii=False))
        return json.dumps(report | {"next": catalog.note("recorded")}, ensure_ascii=False)

    def _record(self, tool: Any, text: object) -> str:
        said = encodable(text).strip()[:4000] if isinstance(text, str) and not is_placeholder(text) else ""
        self.search = self.search.but(terminal=[*self.search.terminal, TerminalCall(tool=tool, value=said)])
        if not said:
            raise ToolError(catalog.note("placeholder", what=_SAID[tool]))
        return catalog.note("recorded")

    def _lookup(self, call: Lookup) -> str:
        listed = [
            f"{inventory.name}: {item}"
            for inventory in self.planning.ground.inventories
            for item in inventory.items
        ]
        found = [
            fact
            for fact in (*self.planning.facts, *listed)
            if all(word in fact.lower() for word in call.query.lower().split())
        ]
        shown = {knowledge_id(fact): fact for fact in found[:_MOST_FACTS]}
        self.search = self.search.but(returned=list(dict.fromkeys([*self.search.returned, *shown])))
        more = [f"[{len(found) - _MOST_FACTS} more; narrow the query.]"] if len(found) > _MOST_FACTS else []
        return (
            "\n".join([*(f"[claim: {name}] {fact}" for name, fact in shown.items()), *more]) or "No matches."
        )

    async def _claim(self, call: ReadFile) -> str:
        async with self.open_checkout() as checkout:
            worktree = checkout.directory.worktree
            path = paths.resolve(worktree.folder, call.path)
            entry = await worktree.git.text("ls-files", "--stage", "--", f":(literal){path}")
        return f"[claim: {path}@{entry[7:19]}]\n" if entry else ""
