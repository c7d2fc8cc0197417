"""What a person's comment asks of a watch."""

import re

from towpath.contracts.watch import Verb

_VERBS: dict[str, Verb] = {
    "answer": "answer",
    "approve": "approve",
    "changes": "request-changes",
    "request-changes": "request-changes",
    "reject": "reject",
    "choose": "choose",
    "resume": "resume",
    "cancel": "cancel",
    "merge": "merge",
    "update": "update",
}
_QUOTED = re.compile(r"\A(?:[ \t]*(?:>.*)?\n)+")
_COMMAND = re.compile(r"(?is)\s*/(?:towpath\s+)?([a-z-]+)(?:[.:!,]?\s+(.*)|[.!]?)")


def parse(comment: str) -> tuple[Verb | None, str]:
    """Give the command and its text. Plain words have no command, and another program's command has no text."""
    found = _COMMAND.fullmatch(_QUOTED.sub("", comment).rstrip())
    if found is None:
        return None, comment.strip()
    verb = _VERBS.get(found[1].lower())
    return verb, (found[2] or "") if verb else ""
