"""`towpath init`: detect, try in the sandbox on a copy, and write."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from towpath.cli.init import detect
from towpath.cli.init.analyst import drafted_fields
from towpath.cli.init.check_project import as_documents, project_file, tell_failures
from towpath.cli.init.choose import Choice, choose
from towpath.cli.init.declared import Declared
from towpath.cli.init.guesses import Toolchain, Way
from towpath.cli.init.project_text import COMMENTS, fault_of, project_text
from towpath.cli.init.trial_copy import trial_copy
from towpath.cli.output import show
from towpath.contracts.errors import InvalidInput, Refused, explain
from towpath.contracts.pipeline.project import Project, Recipe
from towpath.contracts.text import counted
from towpath.workers.settings import Settings, load_settings


def initialize(repo: Path, force: bool, analyse: bool, analysis: str | None, as_json: bool) -> int:
    file = project_file(repo)
    root = file.parent
    if file.exists() and not force:
        raise Refused(f"{file} exists; try it with --check, or replace it with --force")
    drafted = drafted_fields(root, analysis) if analyse or analysis else {}
    _require_valid(drafted)
    settings = load_settings()
    choices = asyncio.run(_choose_all(settings, root, drafted))
    if not choices:
        raise InvalidInput(
            f"found no tests that Towpath knows how to run in the files that are committed; write {file} with a "
            "line such as `checks: [./run-tests]`, or have a model draft it with --analyse"
        )
    used = [one for one in choices if one.works] or choices[:1]
    unused = [one for one in choices if one not in used]
    recipe = {key: drafted[key] for key in Recipe.model_fields if key in drafted}
    fields = _fields(used) | recipe | detect.recipe(Declared(root))
    origins = {
        key: "drafted by a model" if drafted.get(key) == value else "detected"
        for key, value in fields.items()
    }
    proxied = [one.toolchain.uses_proxy for one in used if one.setup]
    packages = settings.network in ("roles", "packages") and bool(proxied) and all(proxied)
    file.write_text(project_text(fields, origins, used, unused, packages), encoding="utf-8")
    trials = [trial for one in used for trial in one.trials]
    tell_failures(trials)
    document = {
        "path": str(file),
        "setup": fields.get("setup", []),
        "checks": fields["checks"],
        "environment": {key: fields[key] for key in Recipe.model_fields if key in fields},
        "origins": origins,
        "trials": as_documents(trials),
        "toolchains": [
            {"name": one.toolchain.name, "works": one.works, "problem": one.problem} for one in choices
        ],
        "set_aside": fields.get("known_failures", []),
        "left_out": as_documents([trial for one in used for trial in one.left_out]),
    }
    show(document, _summary(file, used, choices), as_json)
    return 0 if used[0].works else 1


def _require_valid(drafted: dict[str, Any]) -> None:
    try:
        Project.model_validate({key: drafted[key] for key in COMMENTS if key in drafted})
    except ValidationError as invalid:
        raise InvalidInput(f"the draft cannot be used: {explain(invalid)}") from None


async def _choose_all(settings: Settings, root: Path, drafted: dict[str, Any]) -> list[Choice]:
    async with trial_copy(settings, root) as copy:
        project = Declared(await copy.files())
        toolchains, fallback = detect.toolchains(project), detect.last_resort(project)
        choices = [await choose(copy, one) for one in toolchains]
        for last in (_with_draft(fallback, drafted), _of_draft(drafted)):
            if last and not any(one.works for one in choices):
                choices.append(await choose(copy, last))
        return choices


def _with_draft(toolchain: Toolchain | None, drafted: dict[str, Any]) -> Toolchain | None:
    """A Makefile tells nothing of what to install, so a model's setup goes with it."""
    if toolchain is None:
        return None
    ways = [replace(way, setup=drafted.get("setup", [])) for way in toolchain.ways]
    return replace(
        toolchain, ways=ways, setup_inputs=drafted.get("setup_inputs", []), cache=drafted.get("cache", [])
    )


def _of_draft(drafted: dict[str, Any]) -> Toolchain | None:
    if "checks" not in drafted:
        return None
    return _with_draft(Toolchain("the model's draft", [Way(required=drafted["checks"])]), drafted)


def _fields(used: list[Choice]) -> dict[str, Any]:
    fields = {
        "setup": [command for one in used for command in one.setup],
        "setup_inputs": list(dict.fromkeys(name for one in used for name in one.toolchain.setup_inputs)),
        "checks": [command for one in used for command in one.checks],
        "known_failures": [test for one in used for test in one.known_failures],
        "cache": list(dict.fromkeys(name for one in used for name in one.toolchain.cache)),
    }
    return {key: value for key, value in fields.items() if value}


def _summary(file: Path, used: list[Choice], choices: list[Choice]) -> str:
    lines = [f"Note: {fault_of(one)}." for one in choices if not one.works]
    known = sum(len(one.known_failures) for one in used)
    if known:
        lines.append(
            f"Failing on the base commit, and listed under known_failures: {counted(known, 'test')}."
        )
    lines += [
        f"Left out for failing on the base commit: {trial.command}" for one in used for trial in one.left_out
    ]
    if used[0].works:
        advice = 'Next: towpath run fix --task "..."'
    else:
        advice = "If a command is to blame, correct it there, and try it with `towpath init --check`."
    return "\n".join([*lines, f"Wrote {file}. {advice}"])
