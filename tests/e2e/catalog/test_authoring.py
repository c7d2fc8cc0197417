"""Validation, skills, variants and listing."""

import pytest

import towpath
from tests.support.cast import asked, play, start
from towpath.testing import git, say


async def test_a_skill_is_frozen_with_its_commit_and_an_empty_selection_is_none_made(world):
    play(world, "coder", say("done"))
    with pytest.raises(towpath.InvalidInput, match="commit its SKILL.md"):
        await start(world, "skills")
    world.commit(
        {".towpath/skills/migrations/SKILL.md": "\ufeff---\r\nname: m\r\n---\r\nADD {{ COLUMNS }} FIRST\r\n"}
    )
    commit = git(world.repo, "rev-parse", "HEAD")
    world.commit({"b.txt": ""})
    state = await world.settled(await start(world, "skills", roles={"coder": "careful"}))
    assert [(one.name, one.commit) for one in state.skills] == [("migrations", commit)]
    system = asked(world, "coder")[0].system
    assert "ADD {{ COLUMNS }} FIRST" in system and "rolled back" in system and "name: m" not in system

    await world.settled(run := await start(world, "skills"))
    assert (await start(world, "skills", id=run.id, roles={"coder": ""}, services=[])).id == run.id


async def test_lists_filter_say_what_they_hide_and_never_show_what_is_internal(world):
    hidden = "version: 1\nid: x\ninternal: true\ntier: advanced\nsteps: [{id: a, kind: end}]"
    world.commit({".towpath/pipelines/secret.yaml": hidden})
    found = await world.cli(
        "pipelines", "--repo", world.repo, "--purpose", "build", "--tier", "basic", "--json"
    )
    assert [one["name"] for one in found["pipelines"]] == ["fix", "quick-spec"]
    assert found["hidden"] == {"purpose": 3, "tier": 6}
    said = (await world.cli("roles", "--repo", world.repo, "--tier", "basic")).stdout
    assert "--tier hides 16 of 22" in said and "environment-analyst" not in said
    await world.finish("secret")
