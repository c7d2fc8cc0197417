"""Durable orchestration of coding agents on Temporal."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from towpath.client import Chain, Client, Run, connect
    from towpath.client.encryption import Codec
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
    from towpath.workers.plugin import Plugin

__all__ = [
    "Chain", "Client", "Codec", "Conflict", "InvalidFile", "InvalidInput", "NotFound", "Plugin", "Refused", "Run",
    "TowpathError", "Unavailable", "Unconfirmed", "WaitTimeout", "connect", "parse_proposals",
]  # fmt: skip
__version__ = "0.2.0"
_HOMES = dict.fromkeys(("Chain", "Client", "Run", "connect"), "client")
_HOMES |= {"parse_proposals": "proposals", "Plugin": "workers.plugin", "Codec": "client.encryption"}


def __getattr__(name: str) -> object:
    """Exports load when first used, so that `towpath --help` need not load Temporal."""
    if name not in __all__:
        raise AttributeError(f"module 'towpath' has no attribute {name!r}")
    module = _HOMES.get(name, "contracts.errors")
    return getattr(importlib.import_module(f"towpath.{module}"), name)
