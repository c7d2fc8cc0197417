"""A private embedded stack whose worker can reach no model but the scripted one."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import psutil

from towpath.client import Client, connect
from towpath.testing.model import ScriptedModel
from towpath.workers.settings import Settings
from towpath.workers.stack.control import Endpoints, Stack
from towpath.workers.stack.parts import is_alive

_CLEARED = (
    "ANTHROPIC_",
    "CLAUDE",
    "OPENAI_",
    "CODEX_",
    "GEMINI_",
    "OTEL_",
    "AWS_",
    "GOOGLE_",
    "CLOUD_ML_",
    "TEMPORAL_",
    "TOWPATH_",
    "XDG_",
    "GIT_CONFIG",
    "GITHUB_",
    "GH_",
)
_OPERATORS_OWN = ("TOWPATH_DOWNLOADS", "TOWPATH_SANDBOX")


class LocalStack:
    """Real Temporal, real Postgres and a real worker process, on free ports and under `folder`.

    `environment` adds variables for the worker, such as `TOWPATH_*` settings. Nothing restarts a part that
    is killed until `up` is called again, unless `keeper` is set.
    """

    def __init__(
        self,
        folder: Path,
        model: ScriptedModel,
        environment: Mapping[str, str] | None = None,
        keeper: bool = False,
    ) -> None:
        self.home = folder.resolve() / "towpath"
        self.model = model
        (folder / "home").mkdir(parents=True, exist_ok=True)
        self.environment = {
            "TOWPATH_DOWNLOADS": str(Settings.model_construct().downloads),
            **{
                name: value
                for name, value in os.environ.items()
                if not name.startswith(_CLEARED) or name in _OPERATORS_OWN
            },
            "HOME": str(folder.resolve() / "home"),
            "TOWPATH_HOME": str(self.home),
            "TOWPATH_DRAIN_SECONDS": "2",
            "TOWPATH_PROVIDER_BACKOFF": "0.05",
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": model.key,
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": model.key,
            "GOOGLE_GEMINI_BASE_URL": model.url,
            "GEMINI_API_KEY": model.key,
            "NO_PROXY": "127.0.0.1",
            **(environment or {}),
        }
        self._keeper = keeper
        self._stack = self._configured()

    def __enter__(self) -> Self:
        try:
            self.up()
        except BaseException:
            self.down()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    @property
    def endpoints(self) -> Endpoints:
        return self._stack.endpoints

    def up(self, worker: bool = True) -> None:
        """Start whatever is not running. The worker restarts if `environment` has changed."""
        self._stack = self._configured()
        self._stack.up("renewed worker" if worker else "no worker", keeper=self._keeper)

    def down(self) -> None:
        self._stack.down()

    async def connect(self, database: bool = True) -> Client:
        return await connect(
            self.endpoints.temporal_address, database_url=self.endpoints.database_url if database else None
        )

    def process(self, part: str) -> psutil.Process | None:
        """`worker`, `temporal` or `postgres`."""
        return self._stack.parts.process(part)

    def kill(self, part: str) -> None:
        """`kill -9`."""
        process = self.process(part)
        if process:
            process.send_signal(signal.SIGKILL)
            while is_alive(process):
                time.sleep(0.01)

    def cli(self, *arguments: str | Path, **options: Any) -> "subprocess.CompletedProcess[str]":
        """Run the command line against this stack."""
        argv = [sys.executable, "-P", "-m", "towpath", *map(str, arguments)]
        options.setdefault("env", self.environment)
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(argv, capture_output=True, text=True, errors="surrogateescape", **options)

    def _configured(self) -> Stack:
        settings = Settings.model_construct(
            home=self.home,
            downloads=Path(self.environment["TOWPATH_DOWNLOADS"]),
            drain_seconds=float(self.environment["TOWPATH_DRAIN_SECONDS"]),
            temporal_config=[
                value for value in self.environment.get("TOWPATH_TEMPORAL_CONFIG", "").split(",") if value
            ],
        )
        return Stack(settings, self.environment, usual_ports=False)
