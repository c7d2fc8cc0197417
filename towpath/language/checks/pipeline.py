"""The checks on a pipeline that its shape alone cannot make."""

import difflib
from dataclasses import dataclass, field

from jsonschema import Draft202012Validator, SchemaError
from pydantic import JsonValue

from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.base_step import Where, strings_in
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.project import Project
from towpath.contracts.pipeline.steps import (
    ActionStep,
    AgentStep,
    ApprovalStep,
    ChoiceStep,
    ComponentStep,
    EndStep,
    MapStep,
    SetStep,
    Step,
    VerifyStep,
)
from towpath.contracts.roles import Role
from towpath.contracts.run.routing import END
from towpath.contracts.text import listing, preview, suggest
from towpath.language import graph
from towpath.language.checks import resources
from towpath.language.checks.idle_settings import idle_settings
from towpath.language.checks.inputs import use_flaws
from towpath.language.checks.output_fields import misread
from towpath.language.document import Document
from towpath.language.roles import roles_for, why_no_delegate
from towpath.language.shape import BROKEN
from towpath.language.templates import bare, references
from towpath.language.uses import BUILT_IN, templates_of

_NESTING = 8
_OUTCOMES = {"ok", "true", "skipped", "error", "all"}


@dataclass(frozen=True)
class Visible:
    """What a block's templates may read, and how its `end` steps may end it."""

    variables: frozenset[str]
    steps: dict[str, Step] = field(default_factory=dict)
    outcomes: list[str] | None = None


def check_roles(document: Document, own: dict[str, Role], resolved: dict[str, Role]) -> None:
    for name, role in own.items():
        where: Where = ("roles", name)
        if role.model_from and role.model_from not in resolved:
            message = f'role "{name}" takes its model from unknown role "{role.model_from}"'
            document.report(
                "unknown_role", (*where, "model_from"), message, suggest(role.model_from, resolved)
            )
        if role.extends and (role.extends not in resolved or _extends_itself(name, resolved)):
            message = f'role "{name}" extends "{role.extends}", which is no role or is a variant of it'
            others = [one for one in resolved if one != name]
            document.report("unknown_role", (*where, "extends"), message, suggest(role.extends, others))
        for delegate in role.delegates:
            fault, _, advice = (why_no_delegate(delegate, resolved) or "").partition("; ")
            if fault:
                document.report("unknown_role", (*where, "delegates"), fault, advice)
        servers = {tool.partition("/")[0] for tool in resolved.get(name, role).tools}
        idle = [tool for tool in role.approve if tool.partition("/")[0] not in servers]
        if idle:
            document.report(
                "no_effect", (*where, "approve"), f"`tools` does not have {listing(idle)}", "add it there"
            )
        check_schema(document, role.output, (*where, "output"))


def _extends_itself(name: str, roles: dict[str, Role]) -> bool:
    line = [name]
    while (base := roles.get(line[-1], Role()).extends) and base not in line:
        line.append(base)
    return base == name


def check_schema(document: Document, schema: dict[str, JsonValue] | None, where: Where) -> None:
    try:
        Draft202012Validator.check_schema(schema or {})
    except SchemaError as error:
        document.report(
            "invalid_schema", (*where, *error.path), preview(error.message), "use JSON Schema 2020-12"
        )
    for place, text in strings_in(schema, where):
        if place[-1] in ("$ref", "$dynamicRef") and not text.startswith("#"):
            document.report("invalid_schema", place, "a schema may refer only to itself", "copy that part in")


def _with_likely_routes(step: Step, names: list[str]) -> Step:
    def likely(to: str) -> str:
        if to in (*names, END):
            return to
        return next(iter(difflib.get_close_matches(to, names, n=1)), to)

    return step.but(next={outcome: likely(to) for outcome, to in step.routes.items()})


class Checker:
    def __init__(self, document: Document, pipeline: Pipeline, project: Project) -> None:
        self._document = document
        self._report = document.report
        self._pipeline = pipeline
        self._roles = roles_for(project, pipeline)

    def check(self) -> None:
        pipeline = self._pipeline
        check_roles(self._document, pipeline.roles, self._roles)
        for name in pipeline.roles.keys() - self._roles.keys():
            if pipeline.roles[name].extends:
                continue
            advice = f"add one; or, to adjust a role, {suggest(name, self._roles)}"
            self._report("missing_key", ("roles", name), f'role "{name}" has no prompt', advice)
        self._names(pipeline.variables, ("variables",))
        visible = self._block(pipeline.steps, ("steps",), Visible(frozenset(pipeline.variables)))
        self._template(pipeline.archive or "", ("archive",), visible)
        for name, component in pipeline.components.items():
            where: Where = ("components", name)
            variables = dict.fromkeys([*component.inputs, *component.variables])
            self._names(variables, (*where, "variables"))
            inner = Visible(frozenset(variables), outcomes=["ok", *component.outcomes])
            if component.when:
                self._template("{{ " + bare(component.when) + " }}", (*where, "when"), inner)
            for variable, schema in component.accepts.items():
                check_schema(self._document, schema, (*where, "accepts", variable))
            inner = self._block(component.steps, (*where, "steps"), inner)
            self._template(component.tells, (*where, "tells"), inner)
            for place, template in strings_in(component.outputs, (*where, "outputs")):
                self._template(template, place, inner)
        if self._unfolds():
            self._whole()

    def _unfolds(self) -> bool:
        """Whether components can be unfolded: known, free of cycles, and not too many."""
        count = 0

        def visit(block: list[Step], where: Where, using: tuple[str, ...], depth: int) -> bool:
            nonlocal count
            sound = True
            for index, step in enumerate(block):
                count = count + 1
                if count > limits.STEPS or depth > _NESTING:
                    message = f"it unfolds to over {limits.STEPS:,} steps, or nests over {_NESTING} deep"
                    self._report("too_large", (*where, index), message, "split it into several pipelines")
                    return False
                if isinstance(step, MapStep) and not visit(
                    step.steps, (*where, index, "steps"), using, depth + 1
                ):
                    return False
                if isinstance(step, ComponentStep):
                    if step.use in using:
                        message = f"components use each other: {' -> '.join((*using, step.use))}"
                        self._report(
                            "component_cycle", (*where, index, "use"), message, "loop with `next` instead"
                        )
                    inner = None if step.use in using else self._pipeline.components.get(step.use)
                    place = ("components", step.use, "steps")
                    sound &= inner is not None and visit(inner.steps, place, (*using, step.use), depth + 1)
            return sound

        sound = visit(self._pipeline.steps, ("steps",), (), 0)
        for name, component in self._pipeline.components.items() if sound else ():
            count = 0
            sound = sound and visit(component.steps, ("components", name, "steps"), (name,), 1)
        return sound

    def _whole(self) -> None:
        pipeline = self._pipeline
        steps = dict(pipeline.walk())
        verdicts = [path for path, step in steps.items() if isinstance(step, AgentStep) and step.verdict]
        if pipeline.review is not None and pipeline.review not in verdicts:
            message = f'review names "{preview(pipeline.review)}", which is no step with `verdict: true`'
            self._report("unknown_step", ("review",), message, suggest(pipeline.review, verdicts))
        if any(step.description == BROKEN for step in steps.values()):
            return
        for path, code, message, advice in resources.flaws(pipeline):
            self._report(code, self._where(path), message, advice)
        for path, step in steps.items():
            if step.applies and (why := graph.essential(pipeline, self._roles, step)):
                message = f'step "{step.id}" {why}, so neither an estimate nor the kind of work may skip it'
                self._report("not_skippable", (*self._where(path), "applies"), message, "remove `applies`")
        if not pipeline.unverified and (
            writer := graph.Verification(pipeline, self._roles).unchecked_writer()
        ):
            index = next((i for i, step in enumerate(pipeline.steps) if step.id == writer), None)
            message = f'the run can succeed with changes from "{writer}" that no check has passed'
            advice = "put a verify step after it, or say `unverified: true`"
            self._report("unverified", ("steps",) if index is None else ("steps", index), message, advice)

    def _where(self, path: str) -> Where:
        parent, _, name = path.rpartition("/")
        index = [step.id for step in self._pipeline.block(parent)].index(name)
        if parent and isinstance(owner := self._pipeline.step(parent), ComponentStep):
            return ("components", owner.use, "steps", index)
        return (*(self._where(parent) if parent else ()), "steps", index)

    def _block(self, block: list[Step], where: Where, outer: Visible) -> Visible:
        names = [step.id for step in block]
        own = {name for step in block for name in step.assigned_variables}
        visible = Visible(
            outer.variables | own, outer.steps | {step.id: step for step in block}, outer.outcomes
        )
        if len(block) > limits.STEPS:
            return visible
        # A misspelled route most likely meant the step that it is closest to.
        reached = graph.reachable(self._pipeline, [_with_likely_routes(step, names) for step in block])
        for index, step in enumerate(block):
            here = (*where, index)
            if step.id in names[:index] or (step.id == END and not step.ends_scope):
                self._report(
                    "duplicate_step", (*here, "id"), f'the id "{step.id}" is taken', "choose another"
                )
            elif step.id not in reached:
                self._report(
                    "unreachable_step",
                    here,
                    f'nothing leads to step "{step.id}"',
                    "route to it, or remove it",
                )
            elif step.id == END and step.outcome != "ok":  # type: ignore[union-attr]
                self._report(
                    "duplicate_step", (*here, "id"), '"end" always means success', "choose another id"
                )
            self._routes(step, here, names)
            if step.description != BROKEN:
                self._step(step, here, visible)
        stuck = [name for name in graph.trapped(self._pipeline, block) if name in reached]
        if stuck and len(set(names)) == len(names):
            message = f"there is no way to end from: {listing(stuck)}"
            self._report("no_end", (*where, names.index(stuck[-1])), message, "route an outcome to `end`")
        return visible

    def _routes(self, step: Step, where: Where, names: list[str]) -> None:
        outcomes = self._pipeline.outcomes(step)
        unknown = isinstance(step, ComponentStep) and step.use not in self._pipeline.components
        for outcome, to in step.routes.items():
            place = (*where, "next") if isinstance(step.next, str) else (*where, "next", outcome)
            if outcome not in outcomes and step.description != BROKEN and not unknown:
                message = f'step "{step.id}" has no outcome "{outcome}"'
                self._report("unknown_outcome", place, message, suggest(outcome, outcomes))
            if to not in (*names, END):
                message = f'step "{step.id}" leads to unknown step "{to}"'
                self._report("unknown_step", place, message, suggest(to, [*names, END]))

    def _step(self, step: Step, where: Where, visible: Visible) -> None:
        used = self._pipeline.component_of(step)
        for template in templates_of(step, used.verbatim if used else ()):
            wider = Visible(visible.variables | set(template.own_names), visible.steps)
            own_step = step if "output" in template.own_names else None
            self._template(template.text, (*where, *template.where), wider, own_step)
        for key, reason in idle_settings(step, self._roles):
            self._report(
                "no_effect",
                (*where, key),
                f'"{key}" has no effect on step "{step.id}": {reason}',
                "remove it",
            )
        match step:
            case AgentStep():
                check_schema(self._document, step.output, (*where, "output"))
                if step.role not in self._roles and step.role not in self._pipeline.roles:
                    message = f'step "{step.id}" names role "{step.role}"'
                    self._report("unknown_role", (*where, "role"), message, suggest(step.role, self._roles))
            case VerifyStep() if step.proves:
                failing = [
                    name
                    for name, other in visible.steps.items()
                    if isinstance(other, VerifyStep) and other.expect == "fail"
                ]
                if step.proves not in failing:
                    message = f'"{step.proves}" is no verify step with `expect: fail`'
                    self._report("unknown_step", (*where, "proves"), message, suggest(step.proves, failing))
            case SetStep():
                self._names(step.values, (*where, "values"))
            case ApprovalStep() if step.approvers and len(set(step.approvers)) < step.quorum:
                message = f"the quorum is {step.quorum}, but fewer people are named"
                self._report("invalid_value", (*where, "quorum"), message, "name more approvers")
            case EndStep() if visible.outcomes and step.outcome not in visible.outcomes:
                message = f'the component does not declare the outcome "{step.outcome}"'
                self._report(
                    "unknown_outcome", (*where, "outcome"), message, suggest(step.outcome, visible.outcomes)
                )
            case ChoiceStep() if (
                taken := {*step.verbs} & {"by", "text", "picks"} | {*step.replies} & _OUTCOMES
            ):
                self._report(
                    "reserved_name", where, f"{listing(sorted(taken))} is taken", "choose another word"
                )
            case ComponentStep() | ActionStep():
                found = use_flaws(self._pipeline, self._roles, step)
                for code, place, message, advice in found:
                    self._report(code, (*where, *place), message, advice)
            case MapStep():
                self._names({step.item: None}, (*where, "as"))
                self._block(
                    step.steps,
                    (*where, "steps"),
                    Visible(visible.variables | {step.item, "index"}, visible.steps),
                )

    def _names(self, variables: dict[str, JsonValue], where: Where) -> None:
        for name in variables.keys() & {*BUILT_IN, "output"}:
            self._report(
                "reserved_name", (*where, name), f'"{name}" is a built-in variable', "choose another name"
            )

    def _template(self, template: str, where: Where, visible: Visible, judged: Step | None = None) -> None:
        """Check one template. `judged` is the step whose `output` the template may read."""
        for name in (name for name in visible.steps if "-" in name and f"steps.{name}" in template):
            self._report(
                "invalid_template", where, f"steps.{name} reads as a subtraction", f'write steps["{name}"]'
            )
            return
        try:
            variables, steps = references(template)
        except InvalidInput as error:
            self._report(
                "invalid_template", where, error.message, "it is Jinja; literal braces go inside {% raw %}"
            )
            return
        fields = {name: self._fields(visible.steps[name]) for name in steps & visible.steps.keys()}
        for message, advice in misread(template, fields, self._fields(judged) if judged else None):
            self._report("unknown_variable", where, message, advice)
        known = sorted({*BUILT_IN, *visible.variables})
        for name in sorted(variables - {*known}):
            self._report("unknown_variable", where, f'unknown variable "{name}"', suggest(name, known))
        for name in sorted(steps - visible.steps.keys()):
            self._report(
                "unknown_step", where, f'unknown step "{preview(name)}"', suggest(name, sorted(visible.steps))
            )

    def _fields(self, step: Step) -> list[str] | None:
        if step.description == BROKEN:
            return None
        return self._pipeline.output_fields(step, self._roles)
