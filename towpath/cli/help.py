"""How `--help` is laid out: the commands under headings, and an example for each."""

from typing import Any

import typer
from typer.core import TyperGroup

SECTIONS = {
    "Everyday commands": "init run ui inbox list show logs diff approve request-changes continue delivery",
    "Answer and direct a run": "wait answer choose reject steer cancel resume",
    "Try it another way": "retry fork checkout adopt rerun",
    "Larger work": "plan chain new watch learn",
    "Look into a run": "output report blame bisect export import eval",
    "Write pipelines": "pipelines roles components validate schema",
    "Operate": "demo up down doctor worker migrate gc replay usage tenant mcp codec-server",
}
EXAMPLES = {
    "demo": "",
    "learn": "--repo . --max-cost 1",
    "run": 'fix --task "Dates before 1970 crash the importer" --max-cost 5',
    "new": 'shop "A web shop for spare parts"',
    "plan new": '"Move the importer to streaming"',
    "plan show": "PLAN_ID",
    "plan run": "PLAN_ID --max-cost 20",
    "wait": "ID --timeout 600",
    "show": "ID",
    "list": "--status failed",
    "inbox": "",
    "logs": "ID --follow",
    "diff": "ID",
    "output": "ID verify",
    "report": "ID --out run.html",
    "approve": "ID",
    "request-changes": 'ID "Keep the old flag working"',
    "reject": 'ID "We no longer need this"',
    "answer": 'ID "Use UTC"',
    "choose": "ID 2",
    "steer": 'ID "The bug is in parse_date"',
    "continue": 'ID "Also cover leap years"',
    "retry": "ID",
    "checkout": "ID ../try",
    "adopt": "ID ../try",
    "cancel": "ID",
    "resume": "ID --max-cost 10",
    "fork": 'ID --at code --turn 3 --message "Leave the schema alone" --start',
    "delivery merge": "ID --resolve",
    "delivery pr": "ID --draft",
    "delivery update": "ID",
    "delivery discard": "ID",
    "chain start": "milestone.yaml",
    "chain redo": "ID importer",
    "chain checkpoints": "ID on",
    "watch start": "--repo https://github.com/acme/app --label towpath",
    "watch list": "",
    "watch stop": "WATCH_ID",
    "blame": "ID src/importer.py",
    "bisect": 'ID --check "pytest -q tests/test_dates.py"',
    "export": "ID --out run.zip",
    "import": "run.zip --repo .",
    "rerun": "ID",
    "eval init": "--size 10",
    "eval run": "suite.yaml",
    "eval show": "EVAL_ID",
    "eval stop": "EVAL_ID",
    "usage": "--by tenant",
    "tenant set": "acme --max-runs 4",
    "tenant show": "acme",
    "init": "",
    "validate": "towpath.yaml",
    "schema": "project",
    "pipelines": "fix",
    "roles": "coder",
    "components": "",
    "ui": "",
    "codec-server": "",
    "up": "",
    "down": "",
    "worker": "",
    "migrate": "",
    "doctor": "--repo .",
    "replay": "ID",
    "mcp": "",
    "gc": "--older-than 14d --yes",
}


class Sectioned(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(name, self.commands[name].get_short_help_str(200)) for name in names.split()]
                )


class Whole(TyperGroup):
    """A group such as `delivery`, whose descriptions are wrapped and never cut."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, one.get_short_help_str(200)) for name, one in self.commands.items()])


def name_of(command: typer.models.CommandInfo) -> str:
    return command.name or str(getattr(command.callback, "__name__", "")).replace("_", "-")


def add_examples(group: typer.Typer, prefix: str = "") -> None:
    for command in group.registered_commands:
        name = prefix + name_of(command)
        # A line that has only a backspace keeps the next one from being wrapped.
        command.epilog = f"\b\nExample:\n  towpath {name} {EXAMPLES[name]}".rstrip()
    for inner in group.registered_groups:
        assert inner.typer_instance
        inner.cls = Whole
        add_examples(inner.typer_instance, f"{inner.name or inner.typer_instance.info.name} ")
