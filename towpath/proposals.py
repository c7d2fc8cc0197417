"""Launch blocks in an assistant's message, lifted out for a chat service to show and start."""

import json
import re
from collections.abc import Mapping
from typing import Any

import json_repair
from pydantic import ValidationError

from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput, explain
from towpath.contracts.proposals import Proposal, Proposals, ProposedSpec, Reason, Rejection
from towpath.contracts.text import preview

_TAGS = ("launch", "towpath-launch")
_FENCE = re.compile(r"[ \t]*(`{3,}(?!.*`)|~{3,})[ \t]*(\S*).*\s*")
_REPAIRABLE = 16 * limits.KIB


def parse_proposals(text: str, *, streaming: bool = False) -> Proposals:
    """Call it on the whole message so far. A block inside another fence is an example, and stays in the text."""
    if len(text) > limits.FILE_BYTES:
        raise InvalidInput(f"the message is over {limits.FILE_BYTES:,} characters")
    kept = list[str]()
    found = list[Proposal | Rejection]()
    fence = ""
    block: list[str] | None = None
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    for line in lines:
        marked = _FENCE.fullmatch(line[:300])
        marks, tag = marked.groups() if marked else ("", "")
        # Until its line is whole, a fence may still turn out to be a launch block's, or not to be.
        if streaming and not fence and not line.endswith("\n") and _may_open(line):
            block = [] if tag.lower() in _TAGS else None
        elif not fence and marks and tag.lower() in _TAGS:
            fence = marks
            block = list[str]()
        elif block is not None and marks.startswith(fence) and not tag:
            found.append(_read("".join(block)))
            fence = ""
            block = None
        elif block is not None:
            block.append(line)
        else:
            fence = "" if fence and marks.startswith(fence) and not tag else fence or marks
            kept.append(line)
    if block is not None and not streaming:
        found.append(_rejection("truncated", "".join(block), "the block was never closed"))
    return Proposals(
        text="".join(kept),
        proposals=[one for one in found if isinstance(one, Proposal)],
        rejections=[one for one in found if isinstance(one, Rejection)],
        pending=block is not None and streaming,
    )


def _may_open(line: str) -> bool:
    begun = re.fullmatch(r"[ \t]*(?:`{1,2}|(?:`{3,}|~{3,})[ \t]*([\w-]*)\s*)", line)
    return begun is not None and any(tag.startswith((begun[1] or "").lower()) for tag in _TAGS)


def _rejection(reason: Reason, body: str, message: str) -> Rejection:
    return Rejection(reason=reason, message=message, excerpt=preview(body, 160))


def _read(body: str) -> Proposal | Rejection:
    data, repaired = _loaded(body)
    if repaired and not (data and isinstance(data, dict | list)):
        return _rejection("invalid_json", body, "it is not JSON, and could not be repaired")
    if not isinstance(data, dict):
        return _rejection("not_an_object", body, "it is not a JSON object")
    given = {key: value for key, value in data.items() if value is not None}
    if str(given.get("version", 1)) not in ("1", "1.0"):
        return _rejection("unsupported_version", body, "only version 1 is known")
    if not isinstance(given.get("specs"), list) or not given["specs"]:
        return _rejection("no_specs", body, "`specs` must be a list of at least one")
    if given.get("mode", "stack") not in ("stack", "integrate"):
        return _rejection("invalid_mode", body, "`mode` must be stack or integrate")
    try:
        specs = [ProposedSpec.model_validate(_spec(one)) for one in given["specs"][: limits.SPECS + 1]]
        once = dict[str, ProposedSpec]()
        for spec in specs:
            known = once.setdefault(spec.id, spec)
            bare = ProposedSpec(id=spec.id)
            if len({one.model_dump_json() for one in (known, spec) if one != bare}) > 1:
                return _rejection("invalid_spec", body, f"two specs differ, and both are called {spec.id}")
            once[spec.id] = spec if known == bare else known
        return Proposal.model_validate(
            given | {"version": 1, "specs": [*once.values()], "repaired": repaired}
        )
    except ValidationError as invalid:
        return _rejection("invalid_spec", body, explain(invalid))


def _loaded(body: str) -> tuple[Any, bool]:
    try:
        return json.loads(body), False
    except (ValueError, RecursionError) as error:
        # Of two values the library would keep one, and it would take a bare #12 for a comment.
        second = (
            isinstance(error, json.JSONDecodeError) and error.msg == "Extra data" and "{" in body[error.pos :]
        )
    quoted = re.sub(
        r'("(?:[^"\\]|\\.)*"|\'[^\']*\')|(#\d+)',
        lambda found: found[1] or f'"{found[2]}"',
        body[:_REPAIRABLE],
    )
    try:
        return None if second or len(body) > _REPAIRABLE else json_repair.loads(
            quoted, skip_json_loads=True
        ), True
    except (ValueError, RecursionError):
        return None, True


def _spec(given: object) -> Mapping[str, object]:
    if isinstance(given, dict):
        spec = {key: value for key, value in given.items() if value is not None}
    else:
        spec = {"id": given}
    needs = spec.get("needs", [])
    return spec | {
        "id": _id(spec.get("id")),
        "needs": list(map(_id, needs)) if isinstance(needs, list) else [_id(needs)],
    }


def _id(given: object) -> object:
    return str(given).strip().removeprefix("#") if type(given) in (int, str) else given
