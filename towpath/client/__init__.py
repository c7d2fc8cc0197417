"""The client SDK. It needs only a Temporal address, and never starts a stack."""

from towpath.client.client import Client, connect
from towpath.client.run import Run

__all__ = ["Client", "Run", "connect"]
