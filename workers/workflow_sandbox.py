"""Temporal's workflow sandbox, as workers and the replayer both use it."""

from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from towpath.contracts.base import Model


def workflow_runner() -> SandboxedWorkflowRunner:
    """Our modules keep no state, and loading them again for each run would rebuild every pydantic schema."""
    _build(Model)
    passed = ("towpath", "pydantic", "pydantic_core", "annotated_types", "structlog", "opentelemetry")
    return SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules(*passed))


def _build(model: type[Model]) -> None:
    """Build every model's schema now. Building one at first use, inside a workflow, can trip the deadlock detector."""
    model.model_rebuild(raise_errors=False)
    for subclass in model.__subclasses__():
        _build(subclass)
