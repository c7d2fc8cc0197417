"""The facts of a run as plain text, which the terminal, the review page and the report all list."""

from towpath.contracts.money import dollars
from towpath.contracts.state import State

_SHOWN_DELIVERIES = 30


def facts_of(state: State) -> list[tuple[str, str]]:
    """Give a name and a text for each fact that the run has."""
    facts = [
        ("labels", ", ".join(f"{name}={value}" for name, value in state.labels.items())),
        ("tenant", state.tenant or ""),
        ("pipeline", state.pipeline),
        ("credential", state.credential or ""),
    ]
    if state.repo:
        facts.append(("repository", f"{state.repo} at {state.base[:10]}"))
    if state.base:
        cap = "none" if state.budget.cost_cap is None else dollars(state.budget.cost_cap)
        facts.append(("usage", f"{state.usage}; cap {cap}"))
        facts.append(("cache", state.usage.of_the_cache))
    if state.steering.accepted:
        facts.append(("steering", f"{state.steering.accepted} accepted, {state.steering.consumed} consumed"))
    if state.tally:
        facts.append(
            ("progress", ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in state.tally))
        )
    for one in state.deliveries[-_SHOWN_DELIVERIES:]:
        pull = f", {one.pull_request.url}" if one.pull_request else ""
        facts.append(("delivery", f"{one.branch} at {one.commit[:10]} in {one.repo}: {one.standing}{pull}"))
    facts += [
        ("outcome", state.outcome or ""),
        ("plan", state.plan_id or ""),
        ("steps", ", ".join(f"{step} {status}" for step, status in state.steps.items())),
    ]
    facts += [("skill", f"{skill.folder} at {skill.commit[:10]}") for skill in state.skills]
    return [(name, text) for name, text in facts if text]
