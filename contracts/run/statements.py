"""What people have said during a run. Every later agent is given all of it, word for word."""

from typing import Literal

from towpath.contracts.base import Model, added_field
from towpath.contracts.files import Attachment


class Statement(Model):
    """One thing that a person said."""

    kind: Literal[
        "constraint",
        "note",
        "message",
        "answer",
        "choose",
        "request-changes",
        "reject",
        "approve",
        "follow-up",
        "edit",
    ]
    text: str
    by: str | None = None
    about: str = ""
    """The question that it answers, or the item that it was said of."""
    attachments: list[Attachment] = added_field([])


class Briefing(Model):
    """What a run inherits from the plan or the chain that it is a part of."""

    goal: str = ""
    statements: list[Statement] = []
    accounts: dict[str, str] = {}
    """The closing account of each spec that this one needs."""
    criteria: list[str] = []
    checks: list[str] = added_field([])
    """The spec's own checks, which add to the project's."""
