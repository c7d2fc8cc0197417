"""`towpath init`: detect, try in the sandbox on a copy, and write."""

import asyncio
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from towpath.activities.workspace.sandbox.container_engine import ContainerEngine
from towpath.cli.init import detect
from towpath.cli.init.analyst import drafted_fields
from towpath.cli.init.check_project import as_documents, project_file, tell_failures
from towpath.cli.init.choose import Choice
from towpath.cli.init.declared import Declared
from towpath.cli.init.passed import Passed
from towpath.cli.init.project_text import (
    COMMENTS,
    UNFINISHED,
    fault_of,
    fields_of,
    in_use,
    project_text,
    remarks,
)
from towpath.cli.init.survey import Survey
from towpath.cli.init.trial_copy import trial_copy
from towpath.cli.output import show, tell
from towpath.contracts.errors import InvalidInput, Refused, explain
from towpath.contracts.pipeline.project import Project, Recipe
from towpath.contracts.text import counted
from towpath.workers.settings import load_settings


def initialize(
    repo: Path, force: bool, analyse: bool, analysis: str | None, image: str | None, as_json: bool
) -> int:
    file = project_file(repo)
    root = file.parent
    settings = load_settings()
    passed = Passed(settings.home, file)
    replaces = file.exists() and not passed.file_is_ours
    if replaces and not force:
        raise Refused(f"{file} exists; try it with --check, or replace it with --force")
    drafted = drafted_fields(root, analysis) if analyse or analysis else {}
    _require_valid(drafted)
    recipe = {key: drafted[key] for key in Recipe.model_fields if key in drafted} | detect.recipe(
        Declared(root)
    )

    has_proxy = not image or asyncio.run(ContainerEngine.of(settings).examined()).can_be_entered
    packages = has_proxy and settings.network in ("roles", "packages")
    sandbox: dict[str, Any] = {"image": image} if image else {}
    if not has_proxy:
        sandbox["setup_network"] = True

    def described(choices: list[Choice]) -> tuple[dict[str, Any], dict[str, str], str]:
        fields = sandbox | fields_of(in_use(choices)) | recipe
        origins = {
            key: "drafted by a model" if drafted.get(key) == fields[key] else "detected" for key in fields
        }
        return (
            fields,
            origins,
            project_text(fields, origins, choices, packages),
        )

    def write_so_far(choices: list[Choice]) -> None:
        # A person's own file gives way only to a finished one.
        if in_use(choices) and not replaces:
            passed.write_file(UNFINISHED + described(choices)[2])

    async def survey() -> list[Choice]:
        async with trial_copy(settings, root, passed, image) as copy:
            return await Survey(copy, Declared(await copy.files()), write_so_far).run(drafted)

    try:
        choices = asyncio.run(survey())
    except KeyboardInterrupt:
        tell("What has passed is kept. `towpath init` goes on from there.")
        raise
    if not choices:
        raise InvalidInput(
            f"found no tests that Towpath knows how to run in the files that are committed; write {file} with a "
            "line such as `checks: [./run-tests]`, or have a model draft it with --analyse"
        )
    fields, origins, text = described(choices)
    passed.write_file(text)
    used = in_use(choices)
    if used:
        passed.forget()
    trials = [trial for one in used or choices for trial in one.trials]
    tell_failures(trials)
    document = {
        "path": str(file),
        "setup": fields.get("setup", []),
        "format": fields.get("format", []),
        "checks": fields.get("checks", []),
        "environment": recipe,
        "origins": origins,
        "trials": as_documents(trials),
        "toolchains": [
            {"name": one.toolchain.label, "works": one.works, "problem": one.problem} for one in choices
        ],
        "set_aside": fields.get("known_failures", []),
        "left_out": as_documents([trial for one in used for trial in one.left_out]),
    }
    show(document, _summary(file, choices), as_json)
    return 0 if used else 1


def _require_valid(drafted: dict[str, Any]) -> None:
    try:
        Project.model_validate({key: drafted[key] for key in COMMENTS if key in drafted})
    except ValidationError as invalid:
        raise InvalidInput(f"the draft cannot be used: {explain(invalid)}") from None


def _summary(file: Path, choices: list[Choice]) -> str:
    used = in_use(choices)
    lines = [f"Note: {fault_of(one)}." for one in choices if not one.works]
    known = sum(len(one.known_failures) for one in used)
    if known:
        lines.append(
            f"Failing on the base commit, and listed under known_failures: {counted(known, 'test')}."
        )
    if used:
        advice = 'Next: towpath run fix --task "..."'
    else:
        advice = "Its commands are only comments. Correct them, and try them with `towpath init --check`."
    return "\n".join([*lines, *remarks(used), f"Wrote {file}. {advice}"])
