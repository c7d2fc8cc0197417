"""YAML that is legal, but plainly not what its writer meant. Each function gives a message and its remedy."""

import itertools
import json
import re
from typing import Any

from ruamel.yaml import events

from towpath.contracts.text import preview

Misreading = tuple[str, str]

_PROSE = {"task", "goal", "prompt", "title", "summary", "message", "description", "feedback", "criteria"}
_PROSE |= {"acceptance_criteria", "instructions", "body"}
_COMMANDS = {"checks", "setup", "command", "commands", "format", "run"}


def misreading_of(text: str, event: Any, where: tuple[str | int, ...]) -> Misreading | None:
    """Look at one value. `where` is its path in the document."""
    start = event.start_mark.index
    if event.tag and event.tag.rpartition(":")[2] not in ("str", "map", "seq"):
        if not isinstance(event, events.ScalarEvent):
            return f"the tag {preview(event.tag)} is not supported", "remove it"
        return "YAML takes the ! for a tag, and drops it", _quote(text[start : event.end_mark.index])
    if not _is_plain(event):
        return None
    key = next((part for part in reversed(where) if isinstance(part, str)), "")
    if not event.value:
        return None
    rest = _rest_of_line(text, event.end_mark.index)
    if _is_cut_by_comment(event.value, rest, key):
        return "YAML takes the # for a comment, and drops the rest", _quote(event.value + rest)
    return None


def _is_cut_by_comment(value: str, rest: str, key: str) -> bool:
    # People put a space after the # of a comment, and none in `issue #12` or `colour #fff`.
    if key in _COMMANDS:
        has_open_quote = value.count('"') % 2 or value.count("'") % 2
        return bool(has_open_quote and re.match(r"\s+#.*['\"]", rest))
    if key in _PROSE:
        return bool(re.match(r" #\w|\s+#\d", rest))
    return " " in value and bool(re.match(r" #\d", rest))


def split_at_a_comma(text: str, items: list[Any]) -> Misreading | None:
    """Look at neighbours in a list or a map. `[a,b]` is two names, but `[ruff --select E,F .]` is one command."""
    for one, other in itertools.pairwise(items):
        if not (_is_plain(one) and _is_plain(other)):
            continue
        between = text[one.end_mark.index : other.start_mark.index]
        # In `{a: b c,d: e}` the comma is meant, since a key follows it.
        is_glued = between == "," and " " in one.value and not text.startswith(":", other.end_mark.index)
        is_inside = one.value.count("(") > one.value.count(")") or one.value.count('"') % 2
        if is_glued or (is_inside and between.startswith(",")):
            meant = text[one.start_mark.index : other.end_mark.index]
            return (
                "inside brackets, YAML begins a new item at every comma",
                f"{_quote(meant)}, or put each item on a line of its own",
            )
    return None


def _is_plain(event: Any) -> bool:
    return isinstance(event, events.ScalarEvent) and not event.style


def _rest_of_line(text: str, start: int) -> str:
    return text[start : start + 1000].partition("\n")[0].rstrip()


def _quote(meant: str) -> str:
    return f"quote the text: {json.dumps(preview(meant, 300), ensure_ascii=False)}"
