"""`towpath init --check`: try a `towpath.yaml` as it is now, committed or not."""

import asyncio
import os
from pathlib import Path
from typing import Any

from towpath.activities.admission.resolve_request import environment_of
from towpath.activities.workspace.git import user_repo
from towpath.activities.workspace.sandbox.command import Ran
from towpath.activities.workspace.setup import describe_failure
from towpath.cli.init.trial_copy import trial_copy
from towpath.cli.output import show, tell
from towpath.client.arguments import read_file
from towpath.contracts.errors import InvalidInput
from towpath.contracts.pipeline.project import Project
from towpath.language.loading import PROJECT_FILE, PROJECT_FILES, load_project
from towpath.workers.settings import load_settings

_SHOWN = 2000


def check_project(repo: Path, as_json: bool) -> int:
    file = project_file(repo)
    if not file.is_file():
        raise InvalidInput(f"there is no {file}; `towpath init` writes one")
    project = load_project(read_file(file), file.name)
    if not project.checks:
        raise InvalidInput(f"{file} has no `checks` to try")
    trials = asyncio.run(_try(file.parent, project))
    tell_failures(trials)
    passed = all(trial.passed for trial in trials)
    verdict = "works" if passed else "fails, as shown above"
    document = {
        "path": str(file),
        "setup": project.setup,
        "checks": project.check_commands,
        "trials": as_documents(trials),
    }
    show(document, f"{file} {verdict}.", as_json)
    return 0 if passed else 1


def project_file(repo: Path) -> Path:
    """Give the repository's project file, or the place for one."""
    root = Path(asyncio.run(user_repo.locate(os.path.abspath(repo.expanduser()))))
    return next((root / name for name in PROJECT_FILES if (root / name).exists()), root / PROJECT_FILE)


def tell_failures(trials: list[Ran]) -> None:
    for trial in trials:
        if not trial.passed:
            tell(f"\n$ {trial.command}\n{trial.outcome.output[-_SHOWN:].rstrip()}\n[{trial.ending}]")


def as_documents(trials: list[Ran]) -> list[dict[str, Any]]:
    return [
        {"command": one.command, "passed": one.passed, "output": one.outcome.output[-_SHOWN:]}
        for one in trials
    ]


async def _try(root: Path, project: Project) -> list[Ran]:
    environment = environment_of(project, None)
    async with trial_copy(load_settings(), root) as copy, copy.trial("check", environment) as trial:
        trials = list(await trial.set_up())
        if describe_failure(trials):
            return trials
        for command in (*project.format, *project.check_commands):
            trials.append((await trial.check(command)).ran)
            if trials[-1].before_checks:
                break
        return trials
