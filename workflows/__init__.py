"""The workflows: deterministic, with no I/O."""

from towpath.workflows.attempt import AttemptWorkflow
from towpath.workflows.chain import ChainWorkflow, MilestoneWorkflow
from towpath.workflows.delivery import DeliveryWorkflow
from towpath.workflows.pipeline import PipelineWorkflow
from towpath.workflows.planner import PlannerWorkflow
from towpath.workflows.read import ReadWorkflow

WORKFLOWS = [
    PipelineWorkflow,
    PlannerWorkflow,
    ChainWorkflow,
    MilestoneWorkflow,
    DeliveryWorkflow,
    AttemptWorkflow,
    ReadWorkflow,
]
