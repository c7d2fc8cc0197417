"""Spans and counters. Both cost nothing until a worker is told where to send them."""

import contextlib
from collections.abc import Mapping
from typing import Any

from temporalio import activity

try:
    from opentelemetry import trace
except ModuleNotFoundError:
    trace = None  # type: ignore[assignment]


def span(name: str, **attributes: str | int) -> contextlib.AbstractContextManager[Any]:
    if trace_id() is None:
        return contextlib.nullcontext()
    named = {f"towpath.{key}": value for key, value in attributes.items()}
    return trace.get_tracer("towpath").start_as_current_span(name, attributes=named, record_exception=False)


def describe_span(attributes: Mapping[str, str | int | list[str]]) -> None:
    """Add to the current span, under OpenTelemetry's names for generative AI."""
    if trace_id():
        trace.get_current_span().set_attributes(
            {f"gen_ai.{name}": value for name, value in attributes.items()}
        )


def trace_id() -> str | None:
    context = trace and trace.get_current_span().get_span_context()
    return f"{context.trace_id:032x}" if context and context.is_valid else None


def count(name: str, amount: int = 1, **labels: str) -> None:
    activity.metric_meter().create_counter(f"towpath_{name}").add(amount, labels)
