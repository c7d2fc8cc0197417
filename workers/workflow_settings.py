"""Handing a worker's settings to its workflows."""

from temporalio.worker import Interceptor, WorkflowInterceptorClassInput

from towpath.workflows.settings import EXTERN, WorkflowSettings


class GivesSettings(Interceptor):
    def __init__(self, settings: WorkflowSettings) -> None:
        self._settings = settings

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[EXTERN] = lambda: self._settings
