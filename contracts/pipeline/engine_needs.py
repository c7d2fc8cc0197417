"""What an agent asks of its engine."""

from collections.abc import Collection

from towpath.contracts.money import Budget
from towpath.contracts.roles import Ability, Agent

_WORDS: dict[Ability, str] = {
    "read_only": "enforce read-only access",
    "structured_output": "give structured output",
    "token_cap": "hold to a token cap",
    "cost_cap": "hold to a cost cap",
    "steering": "be steered between model calls",
    "turn_forks": "be forked between model calls",
    "tools": "use Towpath's tools",
    "delegation": "delegate",
    "browser": "use Towpath's browser",
}


def unmet(agent: Agent, budget: Budget, abilities: Collection[Ability]) -> list[str]:
    """Each thing that the engine cannot do, with the setting that asks for it."""
    asked: list[tuple[Ability, str, object]] = [
        ("read_only", "access: read", agent.permissions.access == "read"),
        ("structured_output", "output", agent.output is not None),
        ("token_cap", "max_tokens", budget.max_tokens),
        ("cost_cap", "max_cost", budget.cost_cap),
        ("tools", "tools", agent.tools),
        ("delegation", "delegates", agent.delegates),
        ("browser", "browser", agent.browser),
        *((ability, f"requires: {ability}", True) for ability in agent.requires),
    ]
    return [
        f"{_WORDS[ability]} (`{setting}`)"
        for ability, setting, given in asked
        if given and ability not in abilities
    ]
