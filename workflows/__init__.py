"""The workflows: deterministic, with no I/O."""

from towpath.workflows.agent_attempt import AttemptWorkflow
from towpath.workflows.chain import ChainWorkflow
from towpath.workflows.delivery import DeliveryWorkflow
from towpath.workflows.evals import EvalWorkflow, SuiteWorkflow
from towpath.workflows.gc import GcWorkflow
from towpath.workflows.milestone import MilestoneWorkflow
from towpath.workflows.own_activity import CallWorkflow
from towpath.workflows.pipeline.workflow import PipelineWorkflow
from towpath.workflows.planner import PlannerWorkflow
from towpath.workflows.queue.ticket import TicketWorkflow
from towpath.workflows.queue.workflow import QueueWorkflow
from towpath.workflows.read import ReadWorkflow
from towpath.workflows.record import BisectWorkflow, ImportWorkflow
from towpath.workflows.request import RequestWorkflow
from towpath.workflows.tenant import TenantWorkflow
from towpath.workflows.upload import UploadWorkflow
from towpath.workflows.watch import WatchWorkflow
from towpath.workflows.webhook import WebhookWorkflow

WORKFLOWS = [
    PipelineWorkflow,
    PlannerWorkflow,
    ChainWorkflow,
    MilestoneWorkflow,
    DeliveryWorkflow,
    AttemptWorkflow,
    ReadWorkflow,
    UploadWorkflow,
    WebhookWorkflow,
    WatchWorkflow,
    BisectWorkflow,
    ImportWorkflow,
    SuiteWorkflow,
    EvalWorkflow,
    TenantWorkflow,
    CallWorkflow,
    GcWorkflow,
    RequestWorkflow,
    QueueWorkflow,
    TicketWorkflow,
]
