"""Decisions on a delivery, and the policy that may take one for a person."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import Field

from towpath.contracts.base import Model, added_field
from towpath.contracts.money import Budget
from towpath.contracts.pipeline.base_step import Label
from towpath.contracts.pipeline.project import PullSettings, Scores
from towpath.contracts.requests import Base, CommitMessage, Request, RunId
from towpath.contracts.state import Delivery

SCORE_STEP = "merge-score"


class DeliveryRequest(Request):
    """The input of the delivery workflow."""

    incidental = {"request_id", "resolution", "whole_stack", "when_ready", "budget", "by"}

    run: RunId
    action: Literal["merge", "pr", "discard", "update", "observe", "follow"]
    request_id: Label
    commit: str | None = Field(default=None, pattern="^[0-9a-f]{7,40}$")
    """The delivered commit that the caller saw."""
    into: Base | None = None
    create: bool = False
    """Make `into` at the run's base if it is not there."""
    dry_run: bool = False
    resolve: bool = False
    resolution: RunId | None = None
    """The run whose agent resolved the conflict."""
    whole_stack: bool = added_field(False)
    """Also bring back the deliveries beneath that were merged and then taken off `into`, as merging a chain does."""
    commit_message: CommitMessage | None = added_field(None)
    pull: PullSettings | None = added_field(None)
    """What is asked for the pull request, besides the project's settings."""
    landed: str | None = added_field(None, pattern="^[0-9a-f]{40}$")
    """For `observe`: the commit with which a run stacked on this one has brought it into `into`."""
    when_ready: bool = added_field(False)
    """If the forge's rules forbid the merge now, try again whenever its checks or reviews change."""
    budget: Budget = added_field(Budget())
    """For the run that resolves a conflict."""
    by: Label | None = added_field(None)


class DeliveryResult(Model):
    """What a decision came to."""

    deliveries: list[Delivery]
    summary: str = ""
    warnings: list[str] = []
    repeat: bool = False


class DecisionResult(DeliveryResult):
    """A decision's result, as it is stored and as the delivery workflow gives it."""

    kind: Literal["decided"] = "decided"
    ancestors: list[str] = []
    """The runs that this run is stacked on, which may have merged with it."""
    poll: float = 0
    """While a pull request is open, the seconds between looks at it."""
    news: bool = added_field(False)
    """A person decided, or a pull request was found merged or closed. Either is an event."""
    by: str | None = added_field(None)
    action: str = added_field("")


def why_not_auto_merged(
    scores: object, ceilings: Scores, classes: Sequence[str], rules: Mapping[str, str]
) -> str | None:
    """Why a change may not merge by itself. `rules` lists the classes of path, the riskiest last."""
    riskiest = max(classes, key=list(rules).index)
    if rules[riskiest] != "auto":
        return f"it changes {riskiest} files, which merge only by hand"
    for name, ceiling in ceilings:
        score = scores.get(name) if isinstance(scores, dict) else None
        if isinstance(score, bool) or not isinstance(score, int | float):
            return f"it has no {name} score"
        if not 0 <= score <= ceiling:
            return f"its {name} of {score:g} is above {ceiling:g}"
    return None
