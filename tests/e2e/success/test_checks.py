"""Checks judge the delivery, and not the agent's directory."""

import pytest

from tests.support.cast import bash, play, submit
from tests.support.world import CODE, outcomes
from towpath.testing import call, git, say

CHECK = "{id: check, kind: verify}"


@pytest.mark.journey
async def test_an_ignored_file_fails_the_check_by_name_until_it_is_forced(world):
    world.commit({".gitignore": "lib/\n", "web/app": ""})
    world.model.on(
        "", bash("mkdir web/lib; touch web/lib/api.py; echo 'import lib.api' > web/app"), say("done")
    )
    world.model.on("<feedback>", bash("git add -f web/lib/api.py"), say("forced"))
    state = await world.finish("fix", checks=["python3 web/app"])
    assert outcomes(state) == ["code@1 ok", "verify@1 fail", "code@2 ok", "verify@2 ok"]
    assert "because git ignores them: web/lib/api.py" in world.prompts()[1]
    assert world.changed(state) == ["web/app", "web/lib/api.py"]


@pytest.mark.parametrize(
    "check",
    ["! git grep 'breakpoint()'", "! git ls-files | xargs grep breakpoint", "! git diff main | grep breakp"],
)
async def test_git_sees_a_new_file_as_a_clone_would(world, check):
    world.model.on(
        "",
        bash("echo 'breakpoint()' > new.py; git add new.py; git commit -qm mine; git branch -f main"),
        say("done"),
    )
    state = await world.finish(world.pipeline(CODE, CHECK), expect="failed", checks=[check])
    assert state.error.code == "check_failed" and "breakpoint()" in state.error.message


async def test_tags_and_the_base_branch_are_there_for_agents_and_checks(world):
    git(world.commit({"a.txt": "one\n"}), "tag", "-am", "A release", "v2.3.0")
    checks = [
        "git describe | grep ^v2.3.0-1-g",
        "test $(git diff --name-only main) = a.txt && git diff --quiet origin/main main",
        'test -z "$(git status --porcelain)" && git diff-index --quiet HEAD',
    ]
    seen, _ = await world.use(
        bash("echo two > a.txt; git describe; git diff --name-only main"),
        bash("git tag -d v2.3.0; git commit -qam mine; git branch -f main"),
        pipeline="fix",
        checks=checks,
    )
    assert seen.startswith("v2.3.0\na.txt\n")


async def test_checks_and_agents_see_what_setup_and_shell_steps_built(world):
    world.commit({".gitignore": "out/\n", "towpath.yaml": "setup: [mkdir -p out; touch out/tool]"})
    build = "{id: build, kind: shell, command: touch out/built}"
    (seen,) = await world.use(
        bash("ls out; touch out/mine new; rm out/tool"),
        pipeline=world.pipeline(build, CODE, CHECK),
        checks=["test -f out/tool -a -f out/built -a ! -e out/mine"],
    )
    assert seen.startswith("built\ntool\n")


async def test_what_a_check_built_for_earlier_files_cannot_pass_a_later_one(world):
    world.commit({".gitignore": "out\n", "source": "x"})
    world.model.on("", bash("touch first"), say("done"))
    world.model.on("<feedback>", bash("rm source; touch second"), say("done"))
    again = "{id: check, kind: verify, max_rounds: 1, next: {fail: code}}"
    checks = ["cp source out; test -f out -a -f second"]
    state = await world.finish(world.pipeline(CODE, again), expect="waiting", checks=checks)
    assert state.waiting[0].attempt == "check@2"


async def test_every_round_runs_setup_from_nothing_and_only_caches_carry_over(world):
    setup = "mkdir out && cp a.txt out/built && mkdir -p kept && echo run | tee -a kept/count >> ~/.npm/count"
    world.project({".gitignore": "out/\n"}, setup=[setup], setup_inputs=["deps"], cache=["kept/"])
    world.model.on("", call("write_file", path="a.txt", content="two\n"), say("done"))
    world.model.on("<feedback>", call("write_file", path="a.txt", content="three\n"), say("done"))
    check = "cat out/built; wc -l < kept/count; test -s ~/.npm/count && test ! -e out/left && touch out/left"
    state = await world.finish(
        "fix", checks=[check, "grep three out/built && test $(wc -l < kept/count) -gt 1"]
    )
    assert outcomes(state) == ["code@1 ok", "verify@1 fail", "code@2 ok", "verify@2 ok"]


async def test_a_setup_that_builds_the_source_cannot_pass_a_check_with_the_bases_build(world):
    world.project({".gitignore": "dist/\n", "src/old": ""}, setup=["cp -r src dist"], setup_inputs=["lock"])
    world.model.on("", bash("git mv src/old src/new"), say("done"))
    state = await world.finish(world.pipeline(CODE, CHECK), "failed", checks=["test -f dist/old"])
    assert state.error.code == "check_failed"


async def test_checks_see_what_setup_changes_and_what_earlier_checks_make_in_a_run_and_in_its_merge(world):
    checks = ["grep generated a.txt && touch made", "test -f made && git status --porcelain | grep made"]
    world.project(setup=["echo generated > a.txt"], checks=checks)
    state = await world.finish(world.pipeline("{id: edit, kind: shell, command: touch new}", CHECK))
    world.commit({"theirs": ""})
    await world.run.merge()
    assert world.changed(state) == ["new"] and (world.repo / "a.txt").read_text() == "one\n"


async def test_a_build_runs_again_in_the_clone_and_a_record_of_earlier_files_is_copied(world):
    world.commit({".gitignore": "out/\nbefore\n", "src/old": ""})
    pipeline = world.pipeline(
        "{id: record, kind: shell, command: ls src > before}",
        "{id: move, kind: shell, command: mv src/old src/new}",
        "{id: check, kind: verify, commands: [grep old before]}",
    )
    await world.finish(pipeline)
    world.model.on("", bash("touch first"), say("done"))
    world.model.on("<feedback>", bash("mv src/old src/new"), say("done"))
    build = "{id: build, kind: shell, command: mkdir -p out; cp src/* out}"
    again = "{id: check, kind: verify, max_rounds: 1, next: {fail: code}}"
    state = await world.finish(
        world.pipeline(CODE, build, again), "waiting", checks=["test -f out/old -a -f out/new"]
    )
    assert state.waiting[0].attempt == "check@2"


@pytest.mark.parametrize(("check", "alike"), [("echo Error: old; false", True), ("cat a.txt; false", False)])
async def test_a_failure_that_the_base_shares_is_said_once_and_stops_nothing(world, check, alike):
    world.model.on("", bash("echo Error: new > a.txt"), say("done"))
    world.model.on("<feedback>", bash("touch fixed"), say("done"))
    state = await world.finish("fix", checks=[f"test -f fixed || {{ {check}; }}"])
    assert ("same way on the base" in world.prompts()[1]) == alike
    assert sum("same way on the base" in notice for notice in state.notices) == alike


async def test_the_archived_spec_is_checked_with_the_rest(world):
    world.model.on("", call("write_file", path=".towpath/spec/spec.md", content="TODO\n"), say("done"))
    late = "{id: place, kind: set, values: {folder: docs}}"
    pipeline = world.pipeline(
        CODE, CHECK, late, head="archive: '{{ folder }}'\nroles: {coder: {artifacts: write}}"
    )
    state = await world.finish(pipeline, expect="failed", checks=["! grep -r TODO docs"])
    assert state.error.code == "check_failed" and "docs/spec.md" in state.error.message


async def test_a_read_only_role_runs_commands_that_write_and_changes_nothing(world):
    world.commit(
        {".gitignore": "out/\n", "a.txt": "one\n", "towpath.yaml": "setup: [mkdir -p out; touch out/tool]"}
    )
    play(world, "coder", bash("ls -A . out; cat a.txt"), say("done"))
    reviewer = "{id: look, kind: agent, role: reviewer, output: {type: object}}"
    play(
        world,
        "reviewer",
        bash("mkdir .pytest_cache && touch out/cache && echo junk > a.txt && ls out"),
        submit(),
    )
    state = await world.finish(world.pipeline(reviewer, CODE))
    looked, coded = (request.results[0] for request in world.model.requests if request.turn == 2)
    assert looked.startswith("cache\ntool\n[exit code 0]") and "undone" in looked
    assert "cache" not in coded and "one\n" in coded and state.deliveries == []


async def test_forced_colours_are_taken_out_of_a_checks_output(world):
    state = await world.finish(
        world.pipeline(CHECK), "failed", checks=[r"printf '\033[31mFAILED\033[0m x'; false"]
    )
    assert state.attempts[0].summary.endswith(": FAILED x")


async def test_what_setup_no_longer_installs_is_gone_for_the_checks(world):
    config = "setup: ['mkdir -p packages; cd packages; touch $(cat ../deps)']\nsetup_inputs: [deps]"
    world.commit({"towpath.yaml": config, ".gitignore": "packages/\n", "deps": "used other\n"})
    world.model.on("", bash("echo other > deps"), say("done"))
    pipeline = world.pipeline("{id: before, kind: verify}", CODE, CHECK)
    state = await world.finish(pipeline, "failed", checks=["test -f packages/used"])
    assert outcomes(state)[-1] == "check@1 fail"


async def test_the_base_is_not_blamed_for_what_was_built_from_the_change(world):
    world.commit({".gitignore": "built\n", "a.txt": "one\n"})
    world.model.on("", bash("echo broken > a.txt"), say("done"))
    pipeline = world.pipeline(CODE, "{id: build, kind: shell, command: cp a.txt built}", CHECK)
    assert (await world.finish(pipeline, "failed", checks=["grep one built"])).notices == []
