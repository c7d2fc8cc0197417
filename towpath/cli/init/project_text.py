"""The text of the `towpath.yaml` that `init` writes."""

import json
from typing import Any

from towpath.cli.init.choose import Choice
from towpath.contracts.pipeline.project import Recipe
from towpath.contracts.text import preview

COMMENTS = {
    "setup": "Run with the network on: for the agents, and from nothing for each round of checks.",
    "setup_inputs": "When one of these changes, `setup` runs again for the agents.",
    "checks": "What a verify step runs, with the network off.",
    "known_failures": "These fail on the base commit with the network off. They run, and only they may fail.",
    "cache": "Kept between commands, and never in a snapshot.",
}


def project_text(
    fields: dict[str, Any], origins: dict[str, str], used: list[Choice], unused: list[Choice], packages: bool
) -> str:
    def entry(key: str) -> list[str]:
        if isinstance(fields[key], str):
            return [f"{key}: {json.dumps(fields[key])}  # {origins[key]}"]
        return [f"{key}:  # {origins[key]}", *(f"  - {json.dumps(value)}" for value in fields[key])]

    lines = ["version: 1"]
    for key, comment in COMMENTS.items():
        if key in fields:
            lines += [*(["", f"# {comment}"] if comment else []), *entry(key)]
        if key == "checks":
            lines += [line for choice in used for line in _about_checks(choice)]
    if packages:
        lines += ["", "# The coder can reach the package registries, and nothing else."]
        lines += ["roles:", "  coder: {network: packages}"]
    for choice in unused:
        lines += ["", f"# Left out, because {fault_of(choice)}:"]
        lines += [f"#   {key}: {json.dumps(getattr(choice, key))}" for key in ("setup", "checks")]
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
    if choice.problem:
        return f"{choice.toolchain.name} could not be run here ({choice.problem})"
    return f"the tests that use {choice.toolchain.name} do not pass here"


def _about_checks(choice: Choice) -> list[str]:
    lines = []
    for trial in choice.left_out:
        lines.append(f"Left out, as it fails on the base commit ({preview(trial.ending)}):")
        lines.append(f"- {json.dumps(trial.command)}")
    if not choice.works:
        lines.append(f"Not confirmed: {fault_of(choice)}.")
    return [f"  # {line}" for line in lines]
