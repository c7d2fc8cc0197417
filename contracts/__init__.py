"""The models that Towpath takes and gives. No module here does I/O."""

from towpath.contracts.chains import Chain, ChainRequest, Control
from towpath.contracts.delivery import DeliveryRequest, Verdict
from towpath.contracts.errors import Error, Problem
from towpath.contracts.money import Budget, Price, Usage
from towpath.contracts.pipeline import Pipeline
from towpath.contracts.plans import Plan, PlanRequest, PlanRunRequest, PlanStep, Resources, StoredPlan
from towpath.contracts.project import Project
from towpath.contracts.reading import Health, LogLine
from towpath.contracts.requests import Decision, ResumeRequest, StartRequest, SteerRequest
from towpath.contracts.state import (
    Acknowledgement,
    Attempt,
    Delivery,
    Evidence,
    Lineage,
    Progress,
    PullRequest,
    Spec,
    State,
    Steering,
    Tally,
    Wait,
)

__all__ = [
    "Acknowledgement",
    "Attempt",
    "Budget",
    "Chain",
    "ChainRequest",
    "Control",
    "Decision",
    "Delivery",
    "DeliveryRequest",
    "Error",
    "Evidence",
    "Health",
    "Lineage",
    "LogLine",
    "Pipeline",
    "Plan",
    "PlanRequest",
    "PlanRunRequest",
    "PlanStep",
    "Price",
    "Problem",
    "Progress",
    "Project",
    "PullRequest",
    "Resources",
    "ResumeRequest",
    "Spec",
    "StartRequest",
    "State",
    "SteerRequest",
    "Steering",
    "StoredPlan",
    "Tally",
    "Usage",
    "Verdict",
    "Wait",
]
