"""Durable orchestration of coding agents on Temporal."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from towpath.activities.connections.functions import Tool, ToolContext
    from towpath.client import Chain, Client, Run, connect
    from towpath.client.encryption import Codec
    from towpath.client.selection import Runs
    from towpath.contracts.errors import (
        Conflict,
        InvalidFile,
        InvalidInput,
        NotFound,
        Refused,
        TowpathError,
        Unavailable,
        Unconfirmed,
        WaitTimeout,
    )
    from towpath.proposals import parse_proposals
    from towpath.web.app import review_app
    from towpath.web.visit import Viewer
    from towpath.workers.plugin import Plugin
    from towpath.workflows.child_run import ChildRun, start_child_run

__all__ = [
    "Chain",
    "ChildRun",
    "Client",
    "Codec",
    "Conflict",
    "InvalidFile",
    "InvalidInput",
    "NotFound",
    "Plugin",
    "Refused",
    "Run",
    "Runs",
    "Tool",
    "ToolContext",
    "TowpathError",
    "Unavailable",
    "Unconfirmed",
    "Viewer",
    "WaitTimeout",
    "connect",
    "parse_proposals",
    "review_app",
    "start_child_run",
]  # fmt: skip
__version__ = "0.3.0"

_HOMES = {
    "client": ("Chain", "Client", "Run", "connect"),
    "client.encryption": ("Codec",),
    "client.selection": ("Runs",),
    "proposals": ("parse_proposals",),
    "web.app": ("review_app",),
    "web.visit": ("Viewer",),
    "workers.plugin": ("Plugin",),
    "activities.connections.functions": ("Tool", "ToolContext"),
    "workflows.child_run": ("ChildRun", "start_child_run"),
}

# A type checker that saw this function would take any misspelled name for an export.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Exports load when first used, so that `towpath --help` need not load Temporal."""
        if name not in __all__:
            raise AttributeError(f"module 'towpath' has no attribute {name!r}")
        module = next((home for home, names in _HOMES.items() if name in names), "contracts.errors")
        return getattr(importlib.import_module(f"towpath.{module}"), name)
