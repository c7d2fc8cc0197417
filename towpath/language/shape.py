"""Fits a document to a model. What does not fit is reported and cut away, so the rest can be checked too."""

from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from towpath.contracts.errors import reason_of
from towpath.contracts.pipeline.base_step import Where
from towpath.contracts.pipeline.file import Pipeline
from towpath.contracts.pipeline.steps import Step
from towpath.contracts.text import preview, suggest
from towpath.language.document import Document

M = TypeVar("M", bound=BaseModel)

BROKEN = "(this step could not be read)"
"""The description of a step that stands in for a broken one."""

_KINDS: dict[str, type[BaseModel]] = {
    get_args(kind.model_fields["kind"].annotation)[0]: kind for kind in get_args(get_args(Step)[0])
}
_PASSES = 6
_BY_NAME = ("roles", "components")
_SYNONYMS = {
    "run": ("command", "commands"),
    "if": ("when",),
    "name": ("id",),
    "type": ("kind",),
    "tests": ("checks",),
}


def fit(document: Document, model: type[M]) -> M | None:
    if not isinstance(document.data, dict):
        example = "version: 1" if model is Pipeline else "checks: [...]"
        document.report("invalid_value", (), "the file holds no mapping", f"start it with `{example}`")
        return None
    _drop_empty_keys(document.data, model)
    for tries in range(_PASSES):
        try:
            return model.model_validate(document.data, by_name=False)
        except ValidationError as invalid:
            issues = [(_locate(document.data, issue), issue) for issue in invalid.errors()]
            if tries == 0:
                _report(document, model, issues)
            for where, issue in reversed(issues):
                _cut(document.data, where, issue)
    return None


def _drop_empty_keys(data: dict[str, Any], model: type[BaseModel]) -> None:
    """A key with nothing under it, as when its items are commented out, is as good as none."""
    for name, field in model.model_fields.items():
        key = field.alias or name
        if data.get(key, "") is None and field.default is not None:
            del data[key]


def _locate(data: Any, issue: ErrorDetails) -> Where:
    """The issue's place in the data, without the labels that pydantic adds for unions."""
    where: list[str | int] = []
    tagged = False
    for part in issue["loc"]:
        if _is_step(tuple(where)) and not tagged and part in _KINDS:
            tagged = True
        elif (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            where.append(part)
            data, tagged = data[part], False  # type: ignore[index]
    return tuple(where)


def _is_step(where: Where) -> bool:
    return len(where) >= 2 and where[-2] == "steps" and isinstance(where[-1], int)


def _at(data: Any, where: Where) -> Any:
    for part in where:
        data = data[part]
    return data


def _keys(model: type[BaseModel], data: Any, where: Where) -> list[str]:
    """List the keys that the mapping at this place accepts."""
    for count, part in enumerate(where, 1):
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        if _is_step(where[:count]):
            model = _KINDS[_at(data, where[:count])["kind"]]
        elif isinstance(part, str) and part in fields and (count == 1 or where[count - 2] not in _BY_NAME):
            model = _model_in(fields[part].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _report(document: Document, model: type[BaseModel], issues: list[tuple[Where, ErrorDetails]]) -> None:
    for index, (where, issue) in enumerate(issues):
        name = preview(str(where[-1]), 80) if where else "the file"
        if issue["type"] == "extra_forbidden":
            keys = _keys(model, document.data, where[:-1])
            advice = suggest(next((key for key in _SYNONYMS.get(name, ()) if key in keys), name), keys)
            document.report("unknown_key", where, f'unknown key "{name}"', advice)
        elif issue["type"] in ("missing", "union_tag_not_found"):
            key = issue["loc"][-1] if issue["type"] == "missing" else "kind"
            if key == "kind":
                advice = suggest("", _KINDS)
            elif key == "version":
                advice = "add `version: 1`"
            else:
                advice = "add it"
            document.report("missing_key", (*where, key), f'"{key}" is missing', advice)
        elif issue["type"] == "union_tag_invalid":
            kind = preview(str(issue["ctx"]["tag"]), 80)
            document.report("unknown_kind", (*where, "kind"), f'unknown kind "{kind}"', suggest(kind, _KINDS))
        elif where == ("version",):
            message = "this version is not one that this Towpath reads"
            document.report(
                "unknown_version",
                where,
                message,
                "write `version: 1`, with no quotes; a later one needs a later Towpath",
            )
        elif not _said_better(where, index, issues):
            quote = issue["type"] == "string_type" and isinstance(issue["input"], int | float)
            words = [
                other["ctx"]["expected"]
                for place, other in issues[index + 1 : index + 2]
                if place == where and other["type"] == "literal_error" and issue["type"].startswith("bool")
            ]
            if words:
                document.report(
                    "invalid_value", where, f"{name}: it must be true, false or {words[0]}", "write it so"
                )
                continue
            if quote:
                advice = "put it in quotes"
            elif issue["type"] == "list_type":
                advice = "put it in [ ]"
            else:
                advice = "see `towpath schema`"
            label = f"item {int(name) + 1} of {where[-2]}" if where and isinstance(where[-1], int) else name
            document.report("invalid_value", where, f"{label}: {reason_of(issue)}", advice)


def _said_better(where: Where, index: int, issues: list[tuple[Where, ErrorDetails]]) -> bool:
    """Tell whether another issue covers this one. A union fails once for each arm, and one report is enough."""
    return any(
        issue["type"] not in ("missing", "extra_forbidden")
        and (
            (other == where and at < index) or (other[:-1] == where and where[-1:] in (("next",), ("over",)))
        )
        for at, (other, issue) in enumerate(issues[max(index - 8, 0) : index + 8], max(index - 8, 0))
    )


def _cut(data: Any, where: Where, issue: ErrorDetails) -> None:
    try:
        if _is_step(where):
            _at(data, where[:-1])[where[-1]] = _stand_in(_at(data, where), where)
        elif issue["type"] == "missing" and not where:
            data |= {key: value for key, value in (("version", 1), ("id", "unnamed")) if key not in data}
        elif where:
            del _at(data, where[:-1])[where[-1]]
    except (LookupError, TypeError):
        pass  # An earlier cut took it.


def _stand_in(step: Any, where: Where) -> dict[str, Any]:
    kept = {key: step[key] for key in ("id", "next") if isinstance(step, dict) and key in step}
    return {"id": f"step{where[-1]}", "kind": "set", "values": {"broken": True}, "description": BROKEN} | kept
