"""The models that Towpath takes and gives. No module here does I/O."""

from towpath.contracts.chains import ChainFile, ChainRequest, ChainSpec, Control, Redo
from towpath.contracts.choices import Choice, Item, Pick
from towpath.contracts.collection import Collected
from towpath.contracts.delivery import DeliveryResult
from towpath.contracts.errors import Error, Problem
from towpath.contracts.events import (
    AttemptBeganEvent,
    AttemptFinishedEvent,
    DecidedEvent,
    EndedEvent,
    Event,
    NoticeEvent,
    Notification,
    StartedEvent,
    SteeredEvent,
    WaitingEvent,
)
from towpath.contracts.files import StoredFile
from towpath.contracts.money import Budget, Usage
from towpath.contracts.plans import Blueprint, Plan, PlanRequest, PlanStep, Resources, StoredPlan
from towpath.contracts.proposals import Proposal, Proposals, ProposedSpec, Rejection
from towpath.contracts.reading import Health, LogLine, Output
from towpath.contracts.requests import (
    Decision,
    DeliveryMode,
    PipelineFile,
    ResumeRequest,
    StartRequest,
    SteerRequest,
)
from towpath.contracts.roles import Skill
from towpath.contracts.run.statements import Statement
from towpath.contracts.state import (
    Acknowledgement,
    Attempt,
    Delivery,
    Evidence,
    Lineage,
    Progress,
    PullRequest,
    SpecState,
    Stall,
    State,
    Status,
    Steering,
    Swept,
    Tally,
    Wait,
    WaitKind,
)

__all__ = [
    "Acknowledgement", "Attempt", "AttemptBeganEvent", "AttemptFinishedEvent", "Blueprint", "Budget",
    "ChainFile", "ChainRequest", "ChainSpec", "Choice", "Collected", "Control", "DecidedEvent", "Decision",
    "Delivery", "DeliveryMode", "DeliveryResult", "EndedEvent", "Error", "Event", "Evidence", "Health",
    "Item", "Lineage", "LogLine", "NoticeEvent", "Notification", "Output", "Pick", "PipelineFile", "Plan",
    "PlanRequest", "PlanStep", "Problem", "Progress", "Proposal", "Proposals", "ProposedSpec",
    "PullRequest", "Redo", "Rejection", "Resources", "ResumeRequest", "Skill", "SpecState", "Stall",
    "StartRequest", "StartedEvent", "State", "Statement", "Status", "SteerRequest", "SteeredEvent", "Steering",
    "StoredFile", "StoredPlan", "Swept", "Tally", "Usage", "Wait", "WaitKind", "WaitingEvent",
]  # fmt: skip
