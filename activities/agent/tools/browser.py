"""The browser tool. Chromium runs as one of the agent's commands, so it reaches only what those reach."""

import asyncio
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.agent.tools.declarations import Browse
from towpath.activities.agent.tools.results import ToolResult
from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.checkout import Checkout
from towpath.contracts import limits
from towpath.contracts.errors import Refused
from towpath.contracts.names import OUT_FOLDER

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


async def browse(effect: EffectBuilder, checkout: Checkout, call: Browse, name: str) -> ToolResult:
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
    shots = await asyncio.to_thread(_take, root / prefix, effect.config.keeps_files)
    lines = [outcome.output.rstrip()]
    if outcome.ending != "exited":
        lines.append(f"[{outcome.describe()}]")
    if shots and effect.config.keeps_files:
        lines.append(f"[Kept as evidence: {', '.join(f'screenshots/{one}' for one in shots)}]")
    return ToolResult("\n".join(lines), list(shots.values()), failed=not outcome.passed)


def _take(prefix: Path, keep: bool) -> dict[str, bytes]:
    shots = {}
    for path in sorted(prefix.parent.glob(f"{prefix.name}-*.png")):
        # The agent may have put a link there.
        if (
            os.path.realpath(path) == str(path)
            and path.is_file()
            and path.stat().st_size <= limits.IMAGE_FILE
        ):
            shots[path.name] = path.read_bytes()
            if not keep:
                path.unlink()
    return shots
