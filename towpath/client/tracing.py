"""OpenTelemetry, for whoever sets an OTLP endpoint."""

import os

from temporalio.client import Interceptor

from towpath.contracts.errors import Refused


def interceptors() -> list[Interceptor]:
    """Set up tracing if an OTLP endpoint is set. A process that has its own tracer provider keeps it."""
    if not (
        os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    ):
        return []
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from temporalio.contrib.opentelemetry import TracingInterceptor
    except ModuleNotFoundError:
        # The variable may be meant for another program, so only one that names Towpath is refused.
        if "towpath" in os.environ.get("OTEL_SERVICE_NAME", ""):
            raise Refused(
                "traces need Towpath installed with its `telemetry` extra", "missing_extra"
            ) from None
        return []
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        provider = TracerProvider(
            resource=Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "towpath")})
        )
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)
    return [TracingInterceptor(always_create_workflow_spans=True)]
