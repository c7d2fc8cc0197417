"""The manual's examples run."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from towpath.activities.agent.engines import engine_of
from towpath.activities.runtime.settings import WorkerSettings
from towpath.language.loading import load_pipeline, load_project
from towpath.testing import call, say

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.journey
def test_the_pipelines_and_the_project_file_are_valid():
    *pipelines, project = examples("pipelines.md", "yaml")
    assert [load_pipeline("example", text.encode()).id for text in pipelines] == ["careful", "each-package"]
    assert load_project(project.encode()).checks


@pytest.mark.journey
def test_links_between_pages_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    ]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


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


def test_the_other_pages_examples_are_valid():
    assert load_project(examples("projects.md", "yaml")[0].encode()).processes["db"].ready
    assert load_project(examples("catalog.md", "yaml")[0].encode()).environment
    assert load_project(examples("engines.md", "yaml")[0].encode()).roles["coder"].engine == "claude-code"
    assert load_pipeline("example", examples("own-code.md", "yaml")[0].encode()).id == "with-policy"
    exec(examples("own-code.md", "python")[1], {"__name__": "example"})
    exec(examples("ui.md", "python")[0], names := {})
    assert names["review_page"](None, None).routes
    page = (ROOT / "docs/engines.md").read_text()
    settings = {
        name.lower(): json.loads(value)
        for name, value in re.findall(r"TOWPATH_(\w+)='(.*?)'", page, re.DOTALL)
    }
    assert engine_of(WorkerSettings(**settings), "kimi").dialect == "acp"
    exec(page.split("````")[1].removeprefix("python"), names := {})
    assert [spec.id for spec in names["chain"].specs] == ["12", "13"]


async def test_the_service_pages_relay_prints_a_runs_events(world, capsys):
    exec(examples("service.md", "python")[0], names := {})
    await names["relay"](await world.start(world.pipeline("{id: a, kind: end}")))
    assert capsys.readouterr().out.endswith("ended\n")
