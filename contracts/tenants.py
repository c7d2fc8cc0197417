"""Tenants: their caps, and totals of what was spent."""

import re
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from towpath.contracts.base import Input, Model, added_field
from towpath.contracts.money import Usage
from towpath.contracts.pipeline.base_step import Label
from towpath.contracts.requests import Request, TenantName

Period = Literal["day", "month"]

CAP_REACHED = "tenant_cap"
"""The `reason` of a budget wait that is for the tenant's cap, and that ends by itself when there is room."""


class Tenant(Model):
    """A tenant's caps, and how much of them is used. Null is no cap."""

    name: str
    max_cost: float | None = None
    per: Period = "month"
    """Days and months are those of UTC."""
    max_runs: int | None = None
    spent: float = 0
    """Dollars in this period. A call that is under way, or whose cost is unknown, counts at the most it could cost."""
    running: int = 0
    queued: int = 0

    @property
    def room(self) -> float | None:
        return None if self.max_cost is None else self.max_cost - self.spent


class TenantChange(Request):
    """New caps for a tenant. What is left out stays as it was."""

    incidental = {"request_id"}

    name: TenantName
    request_id: Label
    max_cost: Annotated[float, Field(ge=0, le=1e9)] | Literal["unlimited"] | None = None
    per: Period | None = None
    max_runs: Annotated[int, Field(ge=0, le=1_000_000)] | Literal["unlimited"] | None = None

    def applied_to(self, tenant: Tenant) -> Tenant:
        given = self.model_dump(include={"max_cost", "per", "max_runs"}, exclude_none=True)
        return tenant.but(**{name: None if value == "unlimited" else value for name, value in given.items()})


class RoomRequest(Model):
    """A run asks whether its tenant has room for a call. With no `cost`, a run of release 0.2.0 asks for a place."""

    run: str
    tenant: str
    cost: float | None = None


class RoomFound(Model):
    lacking: str = ""
    """What the run waits for. It is empty if there is room."""
    uses_queue: bool = added_field(False)
    """Tells a run of release 0.2.0 to ask its tenant's queue for the place."""


class UsageQuery(Input):
    by: str = Field(default="tenant", max_length=50)
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    tenant: TenantName | None = None

    def model_post_init(self, _: object) -> None:
        if not re.fullmatch(r"tenant|model|pipeline|label:[A-Za-z0-9._/-]+", self.by):
            raise ValueError("usage is totalled by tenant, model, pipeline or label:NAME")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("the period ends before it begins")


class UsageRow(Model):
    key: str | None
    """Null stands for the runs that have no tenant, or that lack the label."""
    usage: Usage


class UsageReport(Model):
    rows: list[UsageRow]
    """The dearest comes first."""
