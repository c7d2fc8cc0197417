"""Temporal's core prints to stdout unless it is told otherwise, and stdout belongs to a command's one document."""

import contextlib
import logging

from temporalio.runtime import LogForwardingConfig, LoggingConfig, PrometheusConfig, Runtime, TelemetryConfig

from towpath.contracts.errors import Unavailable


def log_the_core_through_python(metrics: str | None = None) -> None:
    """Make the process's runtime, if it has none yet. The same runtime serves the `metrics` address."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio.core"))
    served = PrometheusConfig(metrics, counters_total_suffix=True) if metrics else None
    with contextlib.suppress(RuntimeError):
        core = LoggingConfig(LoggingConfig.default.filter, forwarding=forwarding)
        try:
            runtime = Runtime(telemetry=TelemetryConfig(logging=core, metrics=served))
        except ValueError as error:
            raise Unavailable(f"cannot serve metrics on {metrics}: {error}") from None
        Runtime.set_default(runtime, error_if_already_set=False)
