"""Files that a step put in a store. History holds only these references."""

from typing import Annotated

from pydantic import Field

from towpath.contracts import limits
from towpath.contracts.base import Model


class StoredFile(Model):
    name: str
    size: int
    sha256: str
    store: str
    key: str
    location: str
    """A path on the worker, or a URL."""


class Attachment(Model):
    """An image that a person gave. History holds this, and the database holds the image."""

    name: str = Field(max_length=60)
    blob: str = Field(pattern="^[0-9a-f]{32}$")


class Upload(Model):
    """An image on its way to the database, from a client that cannot reach that itself."""

    run: str
    data: str = Field(max_length=limits.IMAGE_BYTES * 2)
    """In base64."""


Attachments = Annotated[list[Attachment], Field(max_length=limits.IMAGES_AT_ONCE)]
FileKind = Annotated[str, Field(pattern=r"^((image|audio|video|text|font|model)|[a-z]+/[\w.+-]+|\.\w+)$")]
