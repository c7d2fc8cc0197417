"""Every issue of a submitted plan at once. Where the host can put a slip right, it does."""

import contextlib
import difflib
import graphlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from towpath.contracts import limits
from towpath.contracts.planner.rules import PlanRules
from towpath.contracts.plans import Issue, Plan, PlanStep
from towpath.contracts.text import encodable, listing, preview, suggest, unfenced

_SAFE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}")
_STAMPED = ("id", "snapshot", "project", "location", "parent")
"""Fields that Towpath sets itself, and drops from what the model submits."""


@dataclass(frozen=True)
class Citable:
    """What claims may name."""

    files: Mapping[str, str]
    """The git blob id of each path."""
    ids: Sequence[str] = ()


@dataclass
class Checked:
    plan: Plan | None = None
    issues: list[Issue] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    templates: dict[str, str] = field(default_factory=dict)

    def report(self, path: str, code: str, message: str, hint: str) -> None:
        self.issues.append(Issue(path=path, code=code, message=message, hint=hint))


def check_plan(
    submitted: Any,
    ground: PlanRules,
    citable: Citable,
    templates: Mapping[str, str],
    extra: Callable[[PlanStep], Iterator[Issue]] = lambda _: iter(()),
) -> Checked:
    """Check a plan. `templates` are those that its steps had before, and `extra` finds more issues in a step."""
    checked = Checked(templates=dict(templates))
    data = unfenced(submitted) if isinstance(submitted, str) else submitted
    if not isinstance(data, dict):
        checked.report("$", "schema", "the plan is not a JSON object", "send {title, summary, steps}")
        return checked
    text = encodable(
        json.dumps(
            {key: data[key] for key in data if key not in _STAMPED}, ensure_ascii=False, separators=(",", ":")
        )
    )
    data = json.loads(text)
    raw = data["steps"] if isinstance(data.get("steps"), list) else []
    if len(text.encode()) > limits.PLAN_BYTES or len(raw) > limits.MAP_ITEMS:
        checked.report(
            "$", "too_large", f"a plan has at most 1 MiB and {limits.MAP_ITEMS} steps", "plan less at once"
        )
        return checked
    if data.get("steps") == []:
        checked.report("steps", "no_steps", "the plan has no steps", "add one, or report a blocker")
    steps = {index: step for index, step in enumerate(raw) if isinstance(step, dict)}
    _check_graph(checked, steps)
    if ground.subject == "idea":
        _check_milestone(checked, data, steps)
    for index, step in steps.items():
        _ground(checked, f"steps[{index}]", step, citable)
        _check_needs(checked, f"steps[{index}]", step, ground, extra)
    try:
        plan = Plan.model_validate(data)
        checked.plan = None if checked.issues else plan
    except ValidationError as invalid:
        for error in invalid.errors():
            path = "".join(
                f"[{part}]" if isinstance(part, int) else f".{preview(part, 60)}" for part in error["loc"]
            )
            unknown = error["type"] == "extra_forbidden"
            if unknown:
                hint = suggest(str(error["loc"][-1]), PlanStep.model_fields)
            else:
                hint = "follow the tool's schema"
            checked.report(path.removeprefix("."), "schema", error["msg"], hint)
    return checked


def _texts(step: dict[str, Any], key: str) -> Iterator[tuple[int, str]]:
    values = step[key] if isinstance(step.get(key), list) else []
    return ((index, value) for index, value in enumerate(values) if isinstance(value, str))


def _check_graph(checked: Checked, steps: dict[int, dict[str, Any]]) -> None:
    ids = {index: step["id"] for index, step in steps.items() if isinstance(step.get("id"), str)}
    needs: dict[str, list[str]] = {}
    for index, name in ids.items():
        if not _SAFE_ID.fullmatch(name):
            checked.report(
                f"steps[{index}].id",
                "unsafe_id",
                f'"{preview(name, 80)}" is not a safe id',
                "use up to 60 letters, digits, - and _",
            )
        elif name in needs:
            checked.report(
                f"steps[{index}].id", "duplicate_id", f'two steps are called "{name}"', "rename one"
            )
        for at, other in _texts(steps[index], "depends_on"):
            if other not in ids.values():
                message = f'there is no step "{preview(other, 80)}"'
                checked.report(
                    f"steps[{index}].depends_on[{at}]",
                    "unknown_dependency",
                    message,
                    suggest(other, ids.values()),
                )
        needs.setdefault(name, [other for _, other in _texts(steps[index], "depends_on")])
    while True:
        try:
            return graphlib.TopologicalSorter(needs).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            index = next(index for index, name in ids.items() if name == cycle[0])
            checked.report(
                f"steps[{index}].depends_on",
                "cycle",
                f"these depend on each other: {listing(cycle[1:])}",
                "drop one dependency",
            )
            needs[cycle[0]] = []


def _check_milestone(checked: Checked, data: dict[str, Any], steps: dict[int, dict[str, Any]]) -> None:
    if not data.get("blueprint"):
        checked.report("blueprint", "schema", "a new product needs a blueprint", "add one")
    if not 5 <= len(steps) <= 10:
        checked.report("steps", "milestone_size", f"the milestone has {len(steps)} steps", "give it 5 to 10")
    for index, step in steps.items():
        # With no cycle, every step then leads back to the first.
        if bool(step.get("depends_on")) != bool(index):
            message = "the first step is the scaffold, and only it depends on nothing"
            checked.report(
                f"steps[{index}].depends_on", "scaffold_first", message, "make the others depend on it"
            )


def _check_needs(
    checked: Checked,
    path: str,
    step: dict[str, Any],
    ground: PlanRules,
    extra: Callable[[PlanStep], Iterator[Issue]],
) -> None:
    for key, known in (("role", ground.roles), ("template", ground.templates)):
        name = step.get(key)
        if isinstance(name, str) and name not in known:
            checked.report(
                f"{path}.{key}",
                f"unknown_{key}",
                f'there is no {key} "{preview(name, 80)}"',
                suggest(name, known),
            )
    # The rest of the step may be broken, and these can still be judged.
    sound = {"id": "x", "title": "x", "goal": "x", "acceptance_criteria": ["x"]}
    with contextlib.suppress(ValidationError):
        needs = PlanStep.model_validate(
            sound | {key: step[key] for key in ("packages", "resources") if key in step}
        )
        for name in needs.resources.above(ground.ceiling):
            message = f"{getattr(needs.resources, name):g} is above the ceiling of {getattr(ground.ceiling, name):g}"
            checked.report(
                f"{path}.resources.{name}", "resources", message, "split the step, or work on a sample"
            )
        checked.issues += [issue.but(path=f"{path}.{issue.path}") for issue in extra(needs)]


def _ground(checked: Checked, path: str, step: dict[str, Any], citable: Citable) -> None:
    name = step.get("id")
    if isinstance(name, str):
        if "template" not in step and name in checked.templates:
            step["template"] = checked.templates[name]
            checked.repairs.append(f"{path}.template: restored {step['template']}")
        checked.templates.pop(name, None)
        if isinstance(step.get("template"), str):
            checked.templates[name] = step["template"]
    for index, claim in _texts(step, "claims"):
        fits = fitting(claim, citable)
        if len(fits) == 1:
            step["claims"][index] = fits[0]
            checked.repairs += (
                [] if fits[0].startswith(claim) else [f"{path}.claims[{index}]: repaired to {fits[0]}"]
            )
        else:
            if fits:
                hint = f"choose from: {listing(fits)}"
            else:
                hint = "copy a claim from read_file or lookup, or drop it"
            code = "ambiguous_claim" if fits else "unknown_claim"
            checked.report(
                f"{path}.claims[{index}]",
                code,
                f'"{preview(claim)}" names {"several things" if fits else "nothing"}',
                hint,
            )


def fitting(claim: str, citable: Citable) -> list[str]:
    """Find the valid claims that this one may be a miscopy of. The first test that finds any decides."""
    files = citable.files
    if claim.startswith("k-") and claim not in files:
        if claim in citable.ids:
            return [claim]
        return difflib.get_close_matches(claim[:40], citable.ids, 5, 0.8)
    found = None if claim in files else re.fullmatch(r"(.*)@(\w*)", claim, re.DOTALL)
    path, blob = (found[1], found[2]) if found else (claim, "")
    path = path.removeprefix("/workspace/").removeprefix("./")
    paths = [path] if path in files else []
    paths = paths or [name for name in files if len(blob) >= 7 and files[name].startswith(blob)]
    paths = paths or [name for name in files if name.endswith(f"/{path}")]
    paths = paths or difflib.get_close_matches(path[:500], files, 5, 0.92)
    return [f"{name}@{files[name]}" for name in paths]
