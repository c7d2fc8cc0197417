"""The base of every model, and the one hash."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field


class Model(BaseModel):
    """A frozen value. Unknown fields are ignored, so older code reads what newer code stored."""

    # A command uses few of the models, and building them all would be a quarter of its time.
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Input(Model):
    """A value that people write, where an unknown field is a mistake."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def added_field(default: Any, **options: Any) -> Any:
    """Declare a field that an earlier release did not have.

    While it has its default it is left out of the JSON, so old values keep their bytes and their hashes.
    """
    return Field(default=default, exclude_if=lambda value: value == default, **options)


def digest(*parts: object) -> str:
    """Hash plain JSON values. Models are not taken: a new field would change every stored key."""
    return digest_bytes(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode())


def digest_bytes(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]


def json_size(value: BaseModel) -> int:
    """Count the bytes that a value takes in a payload."""
    return len(value.model_dump_json().encode())
