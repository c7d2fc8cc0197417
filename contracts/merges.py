"""What the stages of a decision tell the delivery workflow. Each stage gives one of a few kinds of result."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from towpath.contracts.base import Model, added_field
from towpath.contracts.delivery import DecisionResult, DeliveryRequest
from towpath.contracts.requests import StartRequest
from towpath.contracts.state import Delivery


class ToMerge(Model):
    """The merge is neither a repeat nor refused outright."""

    kind: Literal["merge"] = "merge"
    queues: list[str]
    """Those of its target branches. Every merge takes them in this order, so no two wait for each other."""
    conditions: str | None = None
    """For a merge `when_ready`: a hash of the forge's checks and reviews, taken before this try."""
    was_waiting: bool = False
    """Whether an earlier try of such a merge was blocked."""


class ToDiscard(Model):
    kind: Literal["discard"] = "discard"
    queue: str


class BeneathFirst(Model):
    """The pull request of a run beneath has to merge first."""

    kind: Literal["beneath"] = "beneath"
    run: str


class NeedsResolver(Model):
    """The merge conflicts, and this run is to resolve that."""

    kind: Literal["resolver"] = "resolver"
    run: str
    request: StartRequest
    needs_approval: bool = added_field(False)


class Prepared(Model):
    """A merge whose deliveries are their branches as they stand now."""

    kind: Literal["prepared"] = "prepared"
    request: DeliveryRequest
    deliveries: list[Delivery]
    through_forge: bool
    warnings: list[str] = []


class MergeCandidate(Model):
    """The commit that would land in one repository. Any worker can make it again, and gets the same commit."""

    delivery: Delivery
    into: str
    tip: str
    commit: str
    tree: str = ""
    conflicts: list[str] = []
    carried: list[str] = []
    """The commits of the deliveries beneath that land with this one."""
    litter: dict[str, str] = {}
    """The refs that resolving a conflict has left, with their commits."""


class Assembled(Model):
    kind: Literal["assembled"] = "assembled"
    merge: Prepared
    candidates: list[MergeCandidate]
    ancestors: list[str]
    """The other runs whose work lands too, and that are not yet known to be in the target."""
    never_cloned: bool
    """An earlier release checked the delivery, and not on a real clone."""
    stack_queue: str | None
    """The queue that keeps out a discard in the same stack. A run that stands alone needs none."""

    @property
    def needs_checks(self) -> bool:
        """It does unless the very files that were delivered would land, or nothing would change."""
        as_delivered = not self.never_cloned and all(
            one.commit == one.delivery.commit and not one.delivery.amended for one in self.candidates
        )
        return not (as_delivered or all(one.commit == one.tip for one in self.candidates))


class Checked(Model):
    kind: Literal["checked"] = "checked"
    warnings: list[str]


class Advance(Model):
    merge: Prepared
    candidate: MergeCandidate


class Advanced(Model):
    kind: Literal["advanced"] = "advanced"
    deliveries: list[Delivery]
    warnings: list[str]


class BranchMoved(Model):
    """Somebody else has moved a branch, so the merge must be assembled again."""

    kind: Literal["moved"] = "moved"
    deliveries: list[Delivery]
    message: str


class Blocked(Model):
    """The forge's rules forbid the merge for now."""

    kind: Literal["blocked"] = "blocked"
    deliveries: list[Delivery]
    message: str


class MergeRecord(Model):
    request: DeliveryRequest
    result: DecisionResult


class PullsChanged(Model):
    kind: Literal["changed"] = "changed"


class PullsUnchanged(Model):
    kind: Literal["unchanged"] = "unchanged"
    standing: DecisionResult


class WorthAnotherTry(Model):
    """What blocked an `auto` merge may have changed."""

    kind: Literal["again"] = "again"
    merge: DeliveryRequest


def _decision_in_history(value: Any) -> Any:
    """Releases up to 0.2.0 gave one kind of result, whose optional fields said what came next."""
    if not isinstance(value, dict) or "kind" in value:
        return value
    if value.get("first"):
        return BeneathFirst(run=value["first"])
    if value.get("resolver"):
        return NeedsResolver.model_validate(value["resolver"])
    return DecisionResult.model_validate(value)


def _look_in_history(value: Any) -> Any:
    if not isinstance(value, dict) or "kind" in value:
        return value
    if not value.get("repeat"):
        return PullsChanged()
    if value.get("then"):
        return WorthAnotherTry(merge=value["then"])
    return PullsUnchanged(standing=DecisionResult.model_validate(value))


_BY_KIND = Field(discriminator="kind")
TryResult = DecisionResult | BeneathFirst | NeedsResolver
"""What one try at a decision comes to."""
Deciding = Annotated[TryResult | ToMerge | ToDiscard, _BY_KIND, BeforeValidator(_decision_in_history)]
Look = Annotated[PullsChanged | PullsUnchanged | WorthAnotherTry, _BY_KIND, BeforeValidator(_look_in_history)]
Preparing = Annotated[Prepared | DecisionResult | BeneathFirst, _BY_KIND]
Assembling = Annotated[Assembled | NeedsResolver | BranchMoved, _BY_KIND]
Checking = Annotated[Checked | BranchMoved, _BY_KIND]
Advancing = Annotated[Advanced | BranchMoved | Blocked, _BY_KIND]
