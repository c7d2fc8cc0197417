"""What the operator of a worker decides. No repository or caller can widen it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from towpath.activities.runtime import machine_size
from towpath.contracts.base import Input
from towpath.contracts.money import Price
from towpath.contracts.plans import Resources
from towpath.contracts.requests import DeliveryMode


def _split(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _unwrapped(servers: object) -> object:
    return servers.get("mcpServers", servers) if isinstance(servers, dict) else servers


Names = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class ModelFacts(Input):
    price: Price | None = None
    context_window: int | None = Field(default=None, ge=1000)
    max_output_tokens: int | None = Field(default=None, ge=1)
    """The longest reply that the model allows."""
    always_thinks: bool | None = None
    reads_images: bool | None = None
    fallback: str | None = None
    """The model that takes over if this one declines. An empty name means none."""
    on_bedrock: bool | None = None
    """Whether Bedrock serves it under the version of the API that the SDK speaks."""


Protocol = Literal["anthropic", "bedrock", "vertex", "openai", "gemini"]


class Connection(ModelFacts):
    """A model endpoint. A price, a window or another fact given here applies to all of its models."""

    protocol: Protocol
    url: str | None = Field(default=None, pattern="^https?://[^@]+$")
    key_env: str | None = None
    """The variable that holds the key. A connection with a `url` and no variable needs no key."""
    api: Literal["chat", "responses"] = "chat"
    """Which of OpenAI's two protocols it speaks."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"


class McpServer(Input):
    """An MCP server: a command that the worker runs, or a URL. It may be written as other MCP clients write it."""

    type: Literal["stdio", "http", "streamable-http"] | None = None
    command: Annotated[list[str], BeforeValidator(_as_list)] = []
    args: list[str] = []
    env: dict[str, str] = {}
    """Here and in `args`, `url` and `headers`, ${NAME} or ${NAME:-DEFAULT} is a variable of the worker's."""
    url: str | None = None
    headers: dict[str, str] = {}
    pass_env: list[str] = []
    token_env: str | None = None
    read_only: list[str] = []
    """Tools that only read, besides those that the server declares so. `*` means all, here and in `approve`."""
    approve: list[str] = []
    timeout: float = Field(default=300, gt=0)

    def model_post_init(self, _: object) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("a server has either a command or a url")


class Bucket(Input):
    url: str = Field(pattern="^(s3://|/|~)")
    endpoint: str | None = None
    region: str | None = None


class WorkerSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TOWPATH_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("towpath"))
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"
    network: Literal["roles", "packages", "setup", "none"] = "roles"
    """`roles` gives it to setup and whatever asks, `packages` only the registries to those, `setup` to setup alone."""
    registries: Names = []
    """The hosts that `network: packages` reaches. If there are none, they are found out."""
    registry_credentials: dict[str, str] = {}
    """For each private registry's host, the variable that holds its token, or USER:PASSWORD."""
    images: Names = []
    """Globs for the images that projects may name. `Dockerfile` lets them have one built."""
    toolchains: Names = ["*"]
    """Globs for the packages that a project's `toolchains` may name. `none` allows none."""
    downloads: Path = Field(default_factory=lambda: platformdirs.user_cache_path("towpath") / "programs")
    container_engine: str | None = None
    background: bool = True
    """Whether anything may stay up between commands."""
    command_memory_mb: int = Field(default=machine_size.memory_bytes() * 3 // 4 // 2**20, ge=16)
    command_processes: int = Field(default=1024, ge=8)
    command_file_mb: int = Field(default=16384, ge=1)
    setup_reuse_days: float = Field(default=7, ge=0)
    pass_env: Names = []
    filters: Names = ["lfs"]
    """The git filters that the worker may run on a repository's files."""
    readable: Names = []
    """Folders that commands may read, besides the system and the toolchains on PATH."""
    models: dict[str, ModelFacts] = {}
    connections: dict[str, Connection] = {}
    engines: dict[str, dict[str, Any]] = {}
    """Agent programs, or changes to those of the catalog."""
    credentials: Path | None = None
    credential_command: str | None = None
    mcp_servers: Annotated[dict[str, McpServer], BeforeValidator(_unwrapped)] = {}
    activities: Names = []
    """Globs for the service's own activities that steps may call, each as QUEUE/NAME."""
    heartbeat_seconds: float = Field(default=0.5, ge=0.1, le=60)
    resources: Resources = Resources(cpu=machine_size.cores(), memory_gb=machine_size.memory_bytes() // 2**30)
    """The most that a plan's step may declare, and that its steps may use at once."""
    profiling: bool = True
    profile_wait: float = Field(default=20, ge=0)
    delivery_modes: dict[str, DeliveryMode] = {}
    """The mode forced on a caller's role; `*` is every role not listed."""
    forges: dict[str, str] = {}
    """The API of each host but github.com."""
    stores: dict[str, Annotated[str, Field(pattern="^(s3://|/|~)")] | Bucket] = {}
    pull_poll: float = Field(default=60, gt=0)
    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    cache_refresh_seconds: float = Field(default=270, ge=0)
    """How often the provider's prompt cache is read while a long command runs. It lasts five minutes."""
    browser: str | None = None
    """The Chromium that testers drive. It is looked for on the PATH if this is left out."""
    provider_retries: int = Field(default=10, ge=0)
    provider_backoff: float = Field(default=1, gt=0)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @model_validator(mode="after")
    def _signed(self) -> Self:
        secret = self.webhook_secret.get_secret_value() if self.webhook_secret else ""
        if self.webhook_url and not self.webhook_url.get_secret_value().startswith(("http://", "https://")):
            raise ValueError("TOWPATH_WEBHOOK_URL is no http or https URL")
        if self.webhook_url and not re.fullmatch(
            r"(whsec_)?(?:[A-Za-z0-9+/]{4}){8,}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?", secret
        ):
            raise ValueError(
                "a webhook needs TOWPATH_WEBHOOK_SECRET, such as `openssl rand -base64 32` prints"
            )
        return self

    @model_validator(mode="after")
    def _enforceable(self) -> Self:
        if self.sandbox == "none" and self.network != "roles":
            raise ValueError(
                f"TOWPATH_NETWORK={self.network} cannot be enforced with TOWPATH_SANDBOX=none; drop one"
            )
        return self

    @property
    def key_variables(self) -> list[str]:
        """The environment variables that hold the keys of the operator's connections, MCP servers and registries."""
        names = [one.key_env for one in self.connections.values()] + [
            one.token_env for one in self.mcp_servers.values()
        ]
        return list(filter(None, [*names, *self.registry_credentials.values()]))

    def granted(self, caller: str | None, wanted: DeliveryMode) -> DeliveryMode:
        """Give the delivery mode that the caller gets. The operator can restrict a mode, but never make it merge."""
        forced = self.delivery_modes.get(caller or "*", self.delivery_modes.get("*", wanted))
        if wanted == "manual" or forced == "auto" or (wanted, forced) == ("dry-run", "pr"):
            return wanted
        return forced
