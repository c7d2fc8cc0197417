"""Logging: structlog, to stderr, and silent while a workflow replays."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor
from temporalio import workflow

from towpath.client.core_logs import log_the_core_through_python


def drop_replayed(_: object, __: str, event: EventDict) -> EventDict:
    if workflow.in_workflow() and workflow.unsafe.is_replaying():
        raise structlog.DropEvent
    return event


def drop_prose(_: object, __: str, event: EventDict) -> EventDict:
    event.pop("prose", None)
    return event


def configure_logging(level: int = logging.INFO, prose: bool = True, metrics: str | None = None) -> None:
    # Rich's tracebacks would print local variables, and so keys.
    console = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    rendering: list[Processor] = (
        [console]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    stamping: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    structlog.configure(
        processors=[drop_replayed, *([] if prose else [drop_prose]), *stamping, *rendering],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamping,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
        )
    )
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    log_the_core_through_python(metrics)
