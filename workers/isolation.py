"""Temporal's workflow sandbox, as workers and the replayer both use it."""

from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions


def workflow_runner() -> SandboxedWorkflowRunner:
    """Our modules keep no state, and loading them again for each run would rebuild every pydantic schema."""
    passed = ("towpath", "pydantic", "pydantic_core", "annotated_types", "structlog", "opentelemetry")
    return SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules(*passed))
