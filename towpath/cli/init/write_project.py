"""`towpath init`: detect, try in the sandbox on a copy, and write."""

import asyncio
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from towpath import catalog
from towpath.activities.runtime.timeouts import Clock, Timeouts
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.git.command import Git
from towpath.activities.workspace.sandbox.protocol import CommandSpec, require_working
from towpath.cli.init.detect import detect
from towpath.cli.output import show, tell
from towpath.contracts.base import digest
from towpath.contracts.errors import InvalidInput, Refused, explain
from towpath.contracts.pipeline.project import Project, Recipe
from towpath.contracts.roles import Permissions
from towpath.language.loading import PROJECT_FILE
from towpath.workers.settings import load_settings
from towpath.workers.worker import make_sandbox

_ANALYST = "agent:environment-analyst"
_COMMENTS = {
    "setup": "Run with the network on, before the first agent and again when `setup_inputs` change.",
    "setup_inputs": "",
    "checks": "What a verify step runs, with the network off.",
    "cache": "Kept between commands, and never in a snapshot.",
}


def initialize(repo: Path, force: bool, analyse: bool, analysis: str | None, as_json: bool) -> int:
    root = Path(asyncio.run(user_repo.locate(os.path.abspath(repo.expanduser()))))
    file = root / PROJECT_FILE
    if file.exists() and not force:
        raise Refused(f"{file} exists; edit it, or replace it with --force")
    drafted = _drafted(root, analysis) if analyse or analysis else {}
    detected = detect(root)
    fields = drafted | detected
    origins = {key: "detected" if key in detected else "drafted by a model" for key in fields}
    try:
        project = Project.model_validate({key: fields[key] for key in _COMMENTS if key in fields})
    except ValidationError as invalid:
        raise InvalidInput(f"the draft cannot be used: {explain(invalid)}") from None
    if not project.checks:
        raise InvalidInput(
            f"found no tests that Towpath knows how to run; write {file} with a line such as "
            "`checks: [./run-tests]`, or have a model draft it with --analyse"
        )
    trials = asyncio.run(_try(root, project))
    file.write_text(_text(fields, origins), encoding="utf-8")
    passed = all(trial["passed"] for trial in trials)
    if passed:
        advice = 'Next: towpath run fix --task "..."'
    else:
        advice = "A command failed, as shown above. If the command is to blame, correct it there."
    show(
        {
            "path": str(file),
            "setup": project.setup,
            "checks": project.checks,
            "environment": _recipe(fields),
            "origins": origins,
            "trials": trials,
        },
        f"Wrote {file}. {advice}",
        as_json,
    )
    return 0 if passed else 1


async def _try(root: Path, project: Project) -> list[dict[str, Any]]:
    settings = load_settings()
    sandbox = await make_sandbox(settings)
    git = Git.as_user(root)
    require_working(sandbox)
    if (await git.run("rev-parse", "--verify", "HEAD")).code:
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
                CommandSpec(command, copy, permissions, hidden=[root], homes=homes),
                Timeouts(Clock(), 1800, 600),
            )
            trials.append({"command": command, "passed": ran.passed, "output": ran.output[-2000:]})
            if not ran.passed:
                tell(f"{ran.output[-2000:].rstrip()}\n[{ran.describe()}]")
                if command in project.setup:
                    break
    return trials


def _drafted(root: Path, analysis: str | None) -> dict[str, Any]:
    from towpath.cli.connection import reach
    from towpath.client import Client

    async def work(client: Client) -> Any:
        task = catalog.note("analyse")
        if analysis:
            run = client.get(analysis)
        else:
            run = await client.start(_ANALYST, repo=root, task=task, setup=[])
        tell(f"Waiting for the analyst, run {run.id}.")
        state = await run.wait()
        if state.pipeline != _ANALYST:
            raise InvalidInput(f"run {run.id} is no run of {_ANALYST}")
        if state.status != "succeeded":
            raise Refused(
                f"the analyst's run is {state.status}; see `towpath show {run.id}`, then use --analysis {run.id}"
            )
        return (await run.output()).output

    draft = reach("worker").do(work, narrated=True)
    tell(f"The analyst says: {draft.get('summary')}")
    return {key: draft[key] for key in (*_COMMENTS, *Recipe.model_fields) if draft.get(key)}


def _recipe(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: fields[key] for key in Recipe.model_fields if key in fields}


def _text(fields: dict[str, Any], origins: dict[str, str]) -> str:
    def entry(key: str) -> list[str]:
        if isinstance(fields[key], str):
            return [f"{key}: {json.dumps(fields[key])}  # {origins[key]}"]
        return [f"{key}:  # {origins[key]}", *(f"  - {json.dumps(value)}" for value in fields[key])]

    lines = ["version: 1"]
    for key, comment in _COMMENTS.items():
        if key in fields:
            lines += [*(["", f"# {comment}"] if comment else []), *entry(key)]
    recipe = _recipe(fields)
    if recipe:
        missing = [
            key for key, field in Recipe.model_fields.items() if field.is_required() and key not in recipe
        ]
        block = ["environment:", *(f"  {line}" for key in recipe for line in entry(key))]
        if missing:
            advice = f"Add {' and '.join(missing)}, and uncomment it."
        else:
            advice = "Read it before a run does."
        lines += ["", f"# For `deploy` and `dispose`; not tried. {advice}"]
        lines += [f"# {line}" if missing else line for line in block]
    return "\n".join(lines) + "\n"
