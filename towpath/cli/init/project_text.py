"""The text of the `towpath.yaml` that `init` writes. What has not been seen to work is only a comment."""

import json
from collections.abc import Iterable
from typing import Any

from towpath.cli.init.choose import Choice
from towpath.cli.init.progress import duration
from towpath.cli.init.trial_copy import TIMEOUT
from towpath.contracts.pipeline.project import Recipe
from towpath.contracts.text import preview

COMMENTS = {
    "image": "Every command runs in a container of this.",
    "setup_network": "Containers here cannot be held to registries, so `setup` has the network on agents' files.",
    "toolchains": "From conda-forge, as this machine has none that fits.",
    "setup": "Run with the network on: for the agents, and from nothing for each round of checks.",
    "setup_inputs": "When one of these changes, `setup` runs again for the agents.",
    "format": "Run after an agent has written. Only changes to the run's own files are kept.",
    "checks": "What a verify step runs, with the network off.",
    "known_failures": "These fail on the base commit with the network off. They run, and only they may fail.",
    "cache": "Kept between commands, and never in a snapshot.",
}
UNFINISHED = "# Not all has been tried yet, and the tests go last. Run `towpath init` again to go on.\n"
_SLOW = 120


def in_use(choices: list[Choice]) -> list[Choice]:
    """Linters and hooks alone are no judge of a change, so they count only beside tests."""
    working = [one for one in choices if one.works]
    if not any(one.toolchain.has_tests for one in working):
        return []
    return [one for one in working if one.toolchain.has_tests or one.checks or one.formats]


def fields_of(used: list[Choice]) -> dict[str, Any]:
    fields = {
        "toolchains": _once(name for one in used for name in one.packages),
        "setup": [command for one in used for command in one.way.setup],
        "setup_inputs": _once(name for one in used for name in one.toolchain.setup_inputs),
        "format": [command for one in used for command in one.formats],
        "checks": [check.ran.command for one in used for check in one.checks],
        "known_failures": _once(test for one in used for test in one.known_failures),
        "cache": _once(name for one in used for name in one.toolchain.cache),
    }
    return {key: value for key, value in fields.items() if value}


def project_text(
    fields: dict[str, Any], origins: dict[str, str], choices: list[Choice], packages: bool
) -> str:
    def entry(key: str) -> list[str]:
        if not isinstance(fields[key], list):
            return [f"{key}: {json.dumps(fields[key])}  # {origins[key]}"]
        return [f"{key}:  # {origins[key]}", *(f"  - {json.dumps(value)}" for value in fields[key])]

    used = in_use(choices)
    lines = ["version: 1"]
    for key, comment in COMMENTS.items():
        if key in fields:
            lines += ["", f"# {comment}", *entry(key)]
        if key == "checks":
            lines += [f"  # {preview(line, 400)}" for line in remarks(used)]
    if packages and "setup" in fields:
        lines += ["", "# The coder can reach the package registries, and nothing else."]
        lines += ["roles:", "  coder: {network: packages}"]
    for choice in (one for one in choices if not one.works):
        way = choice.way
        guesses = {
            "toolchains": choice.packages,
            "setup": way.setup,
            "checks": [*way.builds, *way.tests[:1], *way.required] or way.others,
        }
        lines += ["", f"# Left out, because {fault_of(choice)}:"]
        lines += [f"#   {key}: {json.dumps(value)}" for key, value in guesses.items() if value]
    recipe = [key for key in Recipe.model_fields if key in fields]
    if recipe:
        missing = [
            key for key, field in Recipe.model_fields.items() if field.is_required() and key not in recipe
        ]
        block = ["environment:", *(f"  {line}" for key in recipe for line in entry(key))]
        advice = (
            f"Add {' and '.join(missing)}, and uncomment it." if missing else "Read it before a run does."
        )
        lines += ["", f"# For `deploy` and `dispose`; not tried. {advice}"]
        lines += [f"# {line}" if missing else line for line in block]
    return "\n".join(lines) + "\n"


def fault_of(choice: Choice) -> str:
    label = choice.toolchain.label
    if choice.problem:
        return preview(f"{label} could not be run here ({choice.problem})", 600)
    if choice.is_too_slow:
        return f"the tests that use {label} did not end in {duration(TIMEOUT)}"
    return f"the tests that use {label} do not pass here"


def remarks(used: list[Choice]) -> list[str]:
    slow = [check for one in used for check in one.checks if check.seconds >= _SLOW]
    left_out = [ran for one in used for ran in one.left_out]
    return [
        *(f"Takes {duration(check.seconds)} here, in each round: {check.ran.command}" for check in slow),
        *(
            f"Left out, as it fails on the base commit ({preview(ran.ending)}): {ran.command}"
            for ran in left_out
        ),
    ]


def _once(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))
