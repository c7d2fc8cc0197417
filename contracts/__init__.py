"""The models that Towpath takes and gives. No module here does I/O."""

from towpath.contracts.chains import Chain, ChainRequest, Control
from towpath.contracts.choices import Choice, Item, Pick
from towpath.contracts.collection import Collected
from towpath.contracts.delivery import DeliveryRequest, Verdict
from towpath.contracts.errors import Error, Problem
from towpath.contracts.events import Event, Notification
from towpath.contracts.files import StoredFile
from towpath.contracts.money import Budget, Price, Usage
from towpath.contracts.pipeline import Pipeline
from towpath.contracts.plans import Plan, PlanRequest, PlanRunRequest, PlanStep, Resources, StoredPlan
from towpath.contracts.project import Project
from towpath.contracts.proposals import Proposal, Proposals, ProposedSpec, Rejection
from towpath.contracts.reading import Health, LogLine, Output
from towpath.contracts.requests import Decision, ResumeRequest, StartRequest, SteerRequest
from towpath.contracts.roles import Skill
from towpath.contracts.state import (
    Acknowledgement,
    Attempt,
    Delivery,
    Evidence,
    Lineage,
    Progress,
    PullRequest,
    Spec,
    Stall,
    State,
    Steering,
    Swept,
    Tally,
    Wait,
)

__all__ = [
    "Acknowledgement",
    "Attempt",
    "Budget",
    "Chain",
    "ChainRequest",
    "Choice",
    "Collected",
    "Control",
    "Decision",
    "Delivery",
    "DeliveryRequest",
    "Error",
    "Event",
    "Evidence",
    "Health",
    "Item",
    "Lineage",
    "LogLine",
    "Notification",
    "Output",
    "Pick",
    "Pipeline",
    "Plan",
    "PlanRequest",
    "PlanRunRequest",
    "PlanStep",
    "Price",
    "Problem",
    "Progress",
    "Project",
    "Proposal",
    "Proposals",
    "ProposedSpec",
    "PullRequest",
    "Rejection",
    "Resources",
    "ResumeRequest",
    "Skill",
    "Spec",
    "Stall",
    "StartRequest",
    "State",
    "SteerRequest",
    "Steering",
    "StoredFile",
    "StoredPlan",
    "Swept",
    "Tally",
    "Usage",
    "Verdict",
    "Wait",
]
