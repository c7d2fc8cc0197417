"""Durable orchestration of coding agents on Temporal."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from towpath.client import Chain, Client, Run, connect
    from towpath.contracts.errors import (
        Conflict,
        InvalidInput,
        NotFound,
        Refused,
        TowpathError,
        Unavailable,
        WaitTimeout,
    )

__all__ = [
    "Chain", "Client", "Conflict", "InvalidInput", "NotFound", "Refused", "Run", "TowpathError", "Unavailable",
    "WaitTimeout", "connect",
]  # fmt: skip


def __getattr__(name: str) -> object:
    """Exports load when first used, so that `towpath --help` need not load Temporal."""
    if name not in __all__:
        raise AttributeError(f"module 'towpath' has no attribute {name!r}")
    module = "client" if name in ("Chain", "Client", "Run", "connect") else "contracts.errors"
    return getattr(importlib.import_module(f"towpath.{module}"), name)
