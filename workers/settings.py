"""A worker's settings, from `TOWPATH_*` variables."""

import difflib
import importlib.metadata
import os
import re
from typing import Annotated, Literal

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import SettingsError

from towpath.activities.runtime.settings import Names, WorkerSettings
from towpath.contracts.errors import InvalidInput, explain
from towpath.contracts.names import TASK_QUEUE

Address = Annotated[str, Field(pattern=r"^\d{1,3}(\.\d{1,3}){3}:\d{1,5}$")]


class Settings(WorkerSettings):
    database_url: SecretStr | None = None
    ui_url: str | None = None
    """The address of your own cluster's web UI, for the links that commands print."""
    review_url: str | None = Field(default=None, pattern=r"^https?://[^\s()<>]+$")
    """The address of the review page, to which each run in Temporal's UI links."""
    codec_secret: SecretStr | None = None
    """The secret in the codec server's address. If there is none, each start makes one up."""
    log_prose: bool = True
    metrics_address: Address | None = None
    health_address: Address | None = None
    take_over_database: bool = False
    """Bind the database to this worker's Temporal namespace, although it belongs to another."""
    migrate: bool = True
    """Whether a worker migrates the database as it starts. If not, it leaves that to `towpath migrate`."""
    build_id: str = Field(default=importlib.metadata.version("towpath"), pattern="^[!-~]{1,200}$")
    deployment: str = Field(default="towpath", pattern="^[A-Za-z0-9_-]{1,100}$")
    versioning: Literal["off", "auto_upgrade", "pinned"] = "off"
    task_queue: str = TASK_QUEUE
    drain_seconds: float = Field(default=30, ge=0)
    max_activities: int = Field(default=500, ge=1)
    temporal_config: Names = []
    """More dynamic configuration for the embedded Temporal, as `key=value`."""

    @field_validator("codec_secret")
    @classmethod
    def _hard_to_guess(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and not re.fullmatch(r"[\w-]{24,200}", secret.get_secret_value(), re.ASCII):
            raise ValueError("give what `openssl rand -hex 24` prints")
        return secret


def load_settings() -> Settings:
    _refuse_misspellings()
    try:
        return Settings()
    except ValidationError as invalid:
        place = "".join(f"TOWPATH_{str(name).upper()}: " for name in invalid.errors()[0]["loc"][:1])
        raise InvalidInput(place + explain(invalid)) from None
    except SettingsError as error:
        raise InvalidInput(f"TOWPATH_{str(error).split(chr(34))[1].upper()} is not valid JSON") from None


def _refuse_misspellings() -> None:
    """A restriction whose name is mistyped must not be dropped in silence. Names that resemble none are let be."""
    known = {f"TOWPATH_{name.upper()}" for name in Settings.model_fields} | {"TOWPATH_ENCRYPTION_KEYS"}
    for name in os.environ:
        if name.startswith("TOWPATH_") and name.upper() not in known:
            suffixes = [one.removeprefix("TOWPATH_") for one in known]
            for meant in difflib.get_close_matches(name.removeprefix("TOWPATH_"), suffixes, n=1, cutoff=0.84):
                raise InvalidInput(f"{name} is no setting; did you mean TOWPATH_{meant}?")
