"""Files that a step put in a store. History holds only these references."""

from towpath.contracts.base import Model


class StoredFile(Model):
    name: str
    size: int
    sha256: str
    store: str
    key: str
    location: str
    """A path on the worker, or a URL."""
