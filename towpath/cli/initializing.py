"""`towpath init`: detect, try in the sandbox on a copy, and write."""

import asyncio
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from towpath.activities.clock import Clock, Watch
from towpath.activities.git import sources
from towpath.activities.git.command import Git
from towpath.activities.sandbox import Job
from towpath.cli.detecting import detect
from towpath.cli.output import show, tell
from towpath.contracts.base import digest
from towpath.contracts.commands import describe_ending
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.project import Project
from towpath.contracts.roles import Permissions
from towpath.language.loading import PROJECT_FILE
from towpath.workers.assembly import make_sandbox
from towpath.workers.settings import load_settings

_COMMENTS = {
    "setup": "Run with the network on, before the first agent and again when `setup_inputs` change.",
    "setup_inputs": "",
    "checks": "What a verify step runs, with the network off.",
    "cache": "Kept between commands, and never in a snapshot.",
}


def initialize(repo: Path, force: bool, as_json: bool) -> int:
    root = Path(asyncio.run(sources.locate(os.path.abspath(repo.expanduser()))))
    file = root / PROJECT_FILE
    if file.exists() and not force:
        raise Refused(f"{file} exists; edit it, or replace it with --force")
    project = detect(root)
    if not project.checks:
        raise InvalidInput(
            f"found no tests that Towpath knows how to run; write {file} with a line such as `checks: [./run-tests]`"
        )
    trials = asyncio.run(_try(root, project))
    file.write_text(_text(project), encoding="utf-8")
    passed = all(trial["passed"] for trial in trials)
    advice = (
        'Next: towpath run fix --task "..."'
        if passed
        else "A command failed, as shown above. If the command is to blame, correct it there."
    )
    show(
        {"path": str(file), "setup": project.setup, "checks": project.checks, "trials": trials},
        f"Wrote {file}. {advice}",
        as_json,
    )
    return 0 if passed else 1


async def _try(root: Path, project: Project) -> list[dict[str, Any]]:
    settings = load_settings()
    sandbox, git = await make_sandbox(settings), Git.as_user(root)
    sandbox.require()
    if (await git.attempt("rev-parse", "--verify", "HEAD")).code:
        raise InvalidInput(f"{root} has no commits; make one first", "no_commits")
    trials: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory(prefix="towpath-init-", ignore_cleanup_errors=True) as scratch:
        copy = Path(scratch, "copy")
        await git("clone", "--quiet", "--no-hardlinks", "--", root, copy)
        homes = {name[2:]: Path(scratch, digest(name)) for name in project.cache if name.startswith("~/")}
        for folder in homes.values():
            folder.mkdir()
        for command in (*project.setup, *project.checks):
            tell(f"Trying on a copy of HEAD: {command}")
            permissions = Permissions(
                access="write", network=command in project.setup and settings.network != "none"
            )
            ran = await sandbox.run(
                Job(command, copy, permissions, hidden=[root], homes=homes), Watch(Clock(), 1800, 600)
            )
            trials.append({"command": command, "passed": ran.passed, "output": ran.output[-2000:]})
            if not ran.passed:
                tell(f"{ran.output[-2000:].rstrip()}\n[{describe_ending(ran.ending, ran.exit_code)}]")
                if command in project.setup:
                    break
    return trials


def _text(project: Project) -> str:
    lines = ["version: 1"]
    for key, comment in _COMMENTS.items():
        if values := getattr(project, key):
            lines += [
                *(["", f"# {comment}"] if comment else []),
                f"{key}:",
                *(f"  - {json.dumps(value)}" for value in values),
            ]
    return "\n".join(lines) + "\n"
