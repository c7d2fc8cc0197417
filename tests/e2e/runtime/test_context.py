"""What an agent is told of its repository and its machine."""

import platform
from datetime import UTC, datetime

import pytest

from tests.support.cast import bash
from towpath.testing import call, git, say


def link(world, name, target):
    (world.repo / name).parent.mkdir(parents=True, exist_ok=True)
    (world.repo / name).symlink_to(target)
    git(world.repo, "add", "-A")
    world.commit({"linked": name})


@pytest.mark.journey
async def test_instructions_come_from_the_base_through_links_and_imports_each_once(world):
    main = "RULE ONE, see @style.md and @../../etc/passwd, not `@code.md`\r\n"
    files = {"docs/agents.md": b"\xef\xbb\xbf" + main.encode(), "docs/code.md": "NOT IMPORTED"}
    world.commit(
        files | {"docs/style.md": "RULE TWO, café @agents.md".encode("utf-16"), "CLAUDE.md": "@AGENTS.md"}
    )
    link(world, "AGENTS.md", "docs/agents.md")
    (world.repo / "docs/agents.md").write_text("NOT COMMITTED")
    await world.use(
        bash("echo CHANGED > docs/agents.md"),
        pipeline=world.pipeline(
            "{id: a, kind: agent, role: coder}", "{id: b, kind: agent, role: investigator}"
        ),
    )
    for request in (world.model.requests[0], world.model.requests[-1]):
        said = request.system
        assert [said.count(text) for text in ("RULE ONE", "RULE TWO, café", "NOT ", "CHANGED", "root:")] == [
            1,
            1,
            0,
            0,
            0,
        ]
        assert (
            str(datetime.now(UTC).year) in said and platform.machine() in said and "git has no remote" in said
        )


async def test_a_folders_instructions_come_once_when_the_agent_enters_it(world):
    world.commit(
        {
            "web/AGENTS.md": "WEB RULE",
            "web/ui/CLAUDE.md": "UI RULE",
            "web/ui/a": "",
            "api/AGENTS.md": "API RULE",
        }
    )
    read = call("read_file", path="web/ui/a")
    outside, entered, again, by_command = await world.use(
        call("list_files"), read, read, bash("cd api && ls")
    )
    assert "RULE" not in outside + again + world.model.requests[0].system
    assert entered.index("WEB RULE") < entered.index("UI RULE") and "API RULE" in by_command


async def test_instructions_that_are_too_long_say_that_they_are_cut(world):
    world.commit({"AGENTS.md": "é rule\n" * 20_000})
    await world.use()
    assert "é rule\n[The rest of this file did not fit" in world.model.requests[0].system


async def test_the_planner_has_them_too(world):
    world.commit({"AGENTS.md": "RULE ONE"})
    world.model.on("", call("report_blocker", reason="It cannot be done here."), say("done"))
    await (await world.client.plans.new("A goal", repo=world.repo)).wait()
    assert "RULE ONE" in world.model.requests[0].system


async def test_skills_and_the_project_file_are_found_through_links(world):
    world.commit(
        {"shared/tidy/SKILL.md": "BE TIDY", "shared/project.yaml": "roles: {coder: {skills: [tidy]}}"}
    )
    link(world, ".claude/skills", "../shared")
    link(world, "towpath.yaml", "shared/project.yaml")
    await world.use(base="main", repo=world.repo.as_uri())
    assert "BE TIDY" in world.model.requests[0].system and world.state.skills[0].folder == "shared/tidy"


async def test_the_results_of_one_reply_are_capped_together_and_each_can_be_read_whole(world):
    world.commit({f"f{number}": f"{number} words\n" * 2000 for number in range(30)})
    reads = sum(
        (call("read_file", path=f"f{number}") for number in range(1, 30)), call("read_file", path="f0")
    )
    *results, rest = await world.use(
        reads, lambda it: call("read_tool_output", ref=it.results[-1].split('ref "')[1][:32])
    )
    assert (
        sum(map(len, results)) < 160_000 and "left out" not in results[0] and rest.count("29 words") == 2000
    )


async def test_search_finds_text_in_any_file_or_says_that_it_did_not_look(world):
    world.commit(
        {
            ".gitattributes": "*.min.js binary\n",
            "app.min.js": "é" * 5000 + "NEEDLE" + "y" * 5000,
            "wide.txt": "before\nNEEDLE café\n".encode("utf-16"),
            "latin.txt": "Größe NEEDLE café\n".encode("cp1252"),
            "data.bin": b"\x89\0\0\1\2NEEDLE\0\0\3",
        }
    )
    found, accented, around = await world.use(
        call("search", pattern="NEEDLE")
        + call("search", pattern="café")
        + call("search", pattern="NEEDLE", glob="wide.*", context=1)
    )
    assert "éNEEDLEy" in found and "[from column 4750]" in found and "more characters]" in found
    assert "wide.txt:2:NEEDLE café" in found and found.endswith("encoding: data.bin]")
    assert "wide.txt:2" in accented and "latin.txt:1:Größe NEEDLE café" in accented
    assert around == "wide.txt-1-before\nwide.txt:2:NEEDLE café"
