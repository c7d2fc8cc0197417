"""The client SDK. It needs only a Temporal address, and never starts a stack."""

from towpath.client.chains import Chain
from towpath.client.client import Client, connect
from towpath.client.run import Run

__all__ = ["Chain", "Client", "Run", "connect"]
