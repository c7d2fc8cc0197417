"""The manual's examples run."""

import asyncio
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from tests.support.cast import plays_implement
from towpath.activities.runtime.settings import WorkerSettings
from towpath.cli import commands
from towpath.language.chains import load_chain
from towpath.language.loading import load_pipeline, load_project
from towpath.testing import call, say

ROOT = Path(__file__).parents[2]
ROOT_COMMAND = typer.main.get_command(commands())
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(
        r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE
    )
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.journey
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_files_settings_and_commands_are_valid(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
    for file in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        if "\nsteps:" in file:
            load_pipeline("example", file.encode())
        elif "\nspecs:" in file:
            load_chain("example", file.encode())
        else:
            load_project(file.encode())
    settings = re.findall(r"TOWPATH_(\w+)='(.*?)'", text, re.DOTALL)
    WorkerSettings(**{name.lower(): json.loads(value) for name, value in settings})
    for words in commands_in(text):
        command = ROOT_COMMAND
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


def commands_in(text):
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    return [
        shlex.split(line, comments=True)
        for line in re.findall(r"^(?:\w+=\S+ )?towpath (.*)", lines, re.MULTILINE)
    ]


async def test_the_tutorial_works_as_it_is_typed(world):
    world.commit({"Makefile": "test:\n\ttrue\n", "src/lib.py": ""})
    plays_implement(world)
    for words in commands_in((ROOT / "docs/tutorial.md").read_text()):
        if words[0] in ("approve", "request-changes"):
            words += ["--wait-id", (await world.client.get("csv").state()).waiting[0].id]
        if words != ["down"]:
            done = await asyncio.to_thread(world.stack.cli, *words, cwd=world.repo)
            assert done.returncode in (0, 3), (words, done.stdout, done.stderr)
    assert len((world.repo / "src/lib.py").read_text().split()) == 2


async def test_the_sdk_example_finds_the_embedded_stack_and_ships(world, monkeypatch):
    monkeypatch.setenv("TOWPATH_HOME", str(world.stack.home))
    world.model.on("", call("write_file", path="b", content=""), say("done"))
    exec(examples("sdk.md", "python")[0], names := {})
    assert world.changed(await names["ship"](world.commit({"towpath.yaml": "checks: [true]"}), "ada")) == [
        "b"
    ]


def test_the_testing_example_passes_in_a_project_of_its_own(tmp_path):
    (tmp_path / "test_example.py").write_text(examples("sdk.md", "python")[1])
    argv = [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "tmp"]
    assert "1 passed" in subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout


def test_the_other_python_examples_run():
    for code in [*examples("sdk.md", "python")[2:], *examples("record.md", "python")]:
        exec(code, {"__name__": "example"})
    exec("".join(examples("service.md", "python")), names := {})
    assert names["review_page"](None, None).routes
    exec((ROOT / "docs/agents.md").read_text().split("````")[1].removeprefix("python"), names := {})
    assert [spec.id for spec in names["chain"].specs] == ["12", "13"]


async def test_the_service_pages_relay_prints_a_runs_events(world, capsys):
    exec(examples("service.md", "python")[0], names := {})
    await names["relay"](await world.start(world.pipeline("{id: a, kind: end}")))
    assert capsys.readouterr().out.endswith("ended\n")
