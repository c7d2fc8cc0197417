"""The browser tool. Chromium runs as one of the agent's commands, so it reaches only what those reach."""

import asyncio
import contextlib
import json
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.tools.tool import Answer, Tool
from towpath.activities.agent.tools.tool_use import ToolUse
from towpath.activities.connections.tool_result import ToolResult
from towpath.activities.runtime.beneath import Beneath
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.checkout import Checkout
from towpath.contracts import limits
from towpath.contracts.base import Input
from towpath.contracts.errors import Refused
from towpath.contracts.names import OUT_FOLDER
from towpath.contracts.roles import Agent

_DRIVER = Path(__file__).with_name("drive_browser.py")
_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
_TIMEOUT = 300


def find_browser(settings: WorkerSettings) -> Path:
    found = next(filter(None, map(shutil.which, [settings.browser] if settings.browser else _NAMES)), None)
    if found is None:
        raise Refused(
            "a role has `browser`, and the worker has no Chromium; install it, or give its path in TOWPATH_BROWSER",
            "missing_program",
        )
    return Path(found).resolve()


class BrowserStep(Input):
    do: Literal["click", "fill", "select", "press", "hover", "wait_for", "goto", "evaluate", "screenshot"]
    target: str = Field(default="", description='A Playwright selector, such as role=button[name="Save"].')
    value: str = Field(default="", description="The text, option, key, URL or JavaScript.")


class Browse(Tool):
    name = "browser"
    description = (
        "Open a page in Chromium, do the steps in order, and get the page's accessibility tree, its console "
        "errors, its failed requests and a screenshot. Each call is a new tab, so give all the steps of one "
        "scenario; cookies and local storage last. It reaches what your commands reach, such as the project's "
        "processes on 127.0.0.1."
    )
    uses_sandbox = True

    url: str = Field(pattern="^https?://", max_length=4000)
    steps: list[BrowserStep] = Field(default=[], max_length=50)
    width: int = Field(default=1280, ge=200, le=4000)

    @classmethod
    def is_offered(cls, agent: Agent, is_helper: bool) -> bool:
        return agent.browser

    async def run(self, use: ToolUse) -> Answer:
        return await use.in_sandbox(self.url, partial(_browse, self, use.effect, f"turn-{use.position}"))


async def _browse(call: Browse, effect: EffectBuilder, name: str, checkout: Checkout) -> ToolResult:
    """Screenshots are taken into the out folder, and stay there as evidence if the step stores that."""
    browser = find_browser(effect.worker.settings)
    prefix = f"{OUT_FOLDER}/screenshots/{name}"
    plan = json.dumps(call.model_dump() | {"browser": str(browser), "prefix": prefix})
    outcome = await checkout.run(
        shlex.join([sys.executable, "-I", "-c", _DRIVER.read_text(), plan]),
        effect.config.agent.permissions.but(artifacts="write"),
        effect.timeouts(_TIMEOUT),
        shown=[Path(sys.prefix), Path(sys.base_prefix), browser.parent],
    )
    root = checkout.directory.worktree.folder
    shots = await asyncio.to_thread(_take, root, prefix, effect.config.keeps_files)
    lines = [outcome.output.rstrip()]
    if outcome.ending != "exited":
        lines.append(f"[{outcome.describe()}]")
    if shots and effect.config.keeps_files:
        lines.append(f"[Kept as evidence: {', '.join(f'screenshots/{one}' for one in shots)}]")
    return ToolResult("\n".join(lines), list(shots.values()), failed=not outcome.passed)


def _take(root: Path, prefix: str, keep: bool) -> dict[str, bytes]:
    shots = {}
    for path in sorted(root.glob(f"{prefix}-*.png")):
        file = Beneath(root, str(path.relative_to(root)))
        # The agent may have put a link there.
        with contextlib.suppress(OSError):
            data = file.read(limits.IMAGE_FILE + 1)
            if len(data) <= limits.IMAGE_FILE:
                shots[path.name] = data
            if not keep:
                file.remove()
    return shots
