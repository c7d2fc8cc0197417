"""How long a reply may be."""

from towpath.activities.agent.provider import models
from towpath.activities.agent.provider.billing import SHORTEST_REPLY
from towpath.activities.runtime.settings import ModelFacts, WorkerSettings
from towpath.contracts.roles import Agent
from towpath.contracts.run.agent import Cursor

_USUAL = 64_000
"""Thinking counts as output, and this is what the providers advise for models that always think."""
_LONGEST = 128_000


def wanted(agent: Agent, cursor: Cursor, facts: ModelFacts, window: int) -> int:
    limit = cursor.output_limit or agent.max_output_tokens or min(_USUAL, window // 4)
    return min(limit, facts.max_output_tokens or limit)


def for_a_program(settings: WorkerSettings, connection: str, model: str) -> int:
    longest = models.facts_of(settings, connection, model).max_output_tokens or _USUAL
    return min(_USUAL, longest, models.window_of(settings, connection, model) // 4)


def within_window(limit: int, window: int, used: int) -> int:
    """Some servers refuse a request whose input and longest reply do not fit in the window together."""
    return min(limit, max(window - used, min(SHORTEST_REPLY, window // 8)))


def after_a_cut(agent: Agent, cursor: Cursor, limit: int) -> Cursor:
    """Raise the limit, unless it is one that a person set."""
    return cursor if agent.max_output_tokens else cursor.but(output_limit=min(limit * 2, _LONGEST))
