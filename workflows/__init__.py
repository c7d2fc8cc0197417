"""The workflows: deterministic, with no I/O."""

from towpath.workflows.attempt import AttemptWorkflow
from towpath.workflows.pipeline import PipelineWorkflow
from towpath.workflows.planner import PlannerWorkflow
from towpath.workflows.read import ReadWorkflow

WORKFLOWS = [PipelineWorkflow, PlannerWorkflow, AttemptWorkflow, ReadWorkflow]
