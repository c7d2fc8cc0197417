"""What an agent writes is delivered, or the agent and people are told."""

import subprocess

import pytest

from tests.support import programs
from tests.support.cast import bash
from tests.support.world import CODE, outcomes
from towpath.testing import call, git, say

TOKEN = "ghp_" + "aB3d" * 9


def git_with_lfs(folder, *arguments):
    environment = {
        "PATH": programs.path_with(programs.GIT_LFS),
        "HOME": str(folder),
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    settings = ["user.name=T", "user.email=t@localhost", "filter.lfs.process=git-lfs filter-process"]
    options = [word for setting in settings for word in ("-c", setting)]
    subprocess.run(
        ["git", *options, *arguments], cwd=folder, env=environment, check=True, capture_output=True
    )


@pytest.mark.journey
async def test_lfs_files_are_read_checked_and_delivered_with_their_content(world):
    world.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    (world.repo / "old.bin").write_text("old content\n")
    git_with_lfs(world.repo, "lfs", "install", "--local")
    git_with_lfs(world.repo, "add", "old.bin")
    git_with_lfs(world.repo, "commit", "-m", "Add a large file")
    (seen,) = await world.use(
        bash("cat old.bin; git status -s; echo new content > new.bin"),
        pipeline="fix",
        checks=['grep "old content" old.bin && grep "new content" new.bin && test -z "$(git status -s)"'],
    )
    assert seen == "old content\n[exit code 0]" and world.state.notices == []
    assert world.delivered(world.state, "new.bin").startswith("version https://git-lfs")
    branch = world.state.deliveries[0].branch
    git_with_lfs(world.folder, "clone", "--branch", branch, world.repo.as_uri(), "clone")
    assert (world.folder / "clone/new.bin").read_text() == "new content\n"


async def test_an_allowed_filter_cleans_what_is_checked_and_delivered(world):
    world.commit({".gitattributes": "*.ipynb filter=strip\n", "a.ipynb": "cell\n"})
    git(world.repo, "config", "filter.strip.clean", "sed /output/d")
    edit = call("edit_file", path="a.ipynb", old="cell", new="new cell\noutput")
    await world.use(edit, pipeline="fix", checks=["! grep output a.ipynb"])
    assert world.delivered(world.state, "a.ipynb") == "new cell"


async def test_a_file_under_a_filter_that_may_not_run_is_said_at_the_write_and_is_no_success(world):
    world.commit({".gitattributes": "*.ipynb filter=other\n", "a.ipynb": "cell\n"})
    git(world.repo, "config", "filter.other.clean", f"tee -a {world.folder}/filtered")
    (world.folder / "filtered").touch()
    world.model.on("", call("write_file", path="a.ipynb", content="work\n"), say("done"))
    (wait,) = (await world.finish(expect="waiting")).waiting
    assert (
        "Warning" in world.model.requests[1].results[0] and "git filter" in world.model.requests[1].results[0]
    )
    assert wait.options == ["leave"]
    await world.run.answer(wait.id, "leave")
    state = await world.settled(world.run, "failed")
    assert state.error.code == "nothing_delivered" and "a.ipynb" in state.error.message
    assert "work" not in (world.folder / "filtered").read_text()


async def test_tracked_files_are_delivered_whatever_folder_they_are_in(world):
    paths = [
        ".claude/settings.json",
        ".towpath/spec/kept.md",
        "node_modules/patched.js",
        "out/x",
        "towpath.yaml",
    ]
    world.commit({".gitignore": "out/\n"} | dict.fromkeys(paths, "{}\n"))
    pipeline = world.pipeline(CODE, head="unverified: true\nroles: {coder: {artifacts: write}}")
    await world.use(bash(f"echo | tee -a {' '.join(paths)}"), pipeline=pipeline)
    assert world.changed(world.state) == paths


async def test_a_checkouts_own_excludes_hold(world):
    world.commit({"a.txt": ""})
    (world.repo / ".git/info/exclude").write_bytes(b"\xef\xbb\xbf*.local\r\n")
    (world.folder / "ignore").write_text(".idea/\n")
    git(world.repo, "config", "core.excludesFile", str(world.folder / "ignore"))
    await world.use(bash("mkdir .idea; touch .idea/x notes.local new"))
    assert world.changed(world.state) == ["new"]


async def test_a_shell_step_whose_changes_are_undone_fails(world):
    state = await world.finish(
        world.pipeline("{id: big, kind: shell, command: truncate -s 101M big}"), "failed"
    )
    assert outcomes(state) == ["big@1 fail"] and "over 100 MiB" in state.error.message


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ('echo "_authToken=$REGISTRY_TOKEN" > .npmrc', "the value of REGISTRY_TOKEN"),
        ('printf "me:$REGISTRY_TOKEN" | base64 > .npmrc', "the value of REGISTRY_TOKEN"),
        (f"printf ghp_%s {TOKEN[4:]} > .npmrc", "a GitHub token"),
    ],
)
async def test_a_secret_is_undone_and_never_delivered(world, command, kind):
    world.commit({"towpath.yaml": "pass_env: [REGISTRY_TOKEN]"})
    (said,) = await world.use_and_leave(bash(f"{command}; touch new"))
    assert f".npmrc holds {kind}" in said and world.changed(world.state) == ["new"]
    assert ".npmrc" in world.state.notices[0]


async def test_an_undone_write_stops_the_run_unless_its_agent_mends_it_or_gives_it_up(world):
    leak = bash(f"printf ghp_%s {TOKEN[4:]} > .npmrc; touch new")
    world.model.on("", bash("touch .npmrc"), leak, say('I cannot say "No undone write is still needed".'))
    state = await world.finish(expect="failed", unattended=True)
    assert state.error.code == "work_left_out" and "undone: .npmrc" in state.error.message

    world.model.on("", leak, say("done"), bash("echo clean > .npmrc"), say("done"))
    assert world.changed(await world.finish(unattended=True)) == [".npmrc", "new"]

    def say_what_is_asked(request):
        return say(request.body["messages"][-1]["content"][0]["text"].split('"')[1])

    world.model.on("", leak, say("done"), say_what_is_asked)
    state = await world.finish(unattended=True)
    assert world.changed(state) == ["new"] and ".npmrc" in state.notices[0]


async def test_credentials_that_the_project_has_or_allows_are_delivered(world):
    world.commit({"towpath.yaml": "allow_credentials: [fixtures/]", "old.py": f"{TOKEN}\n"})
    await world.use(bash(f"echo edit >> old.py; mkdir fixtures; echo {TOKEN}0 > fixtures/key"))
    assert world.changed(world.state) == ["fixtures/key", "old.py"]


async def test_a_credential_in_the_task_stays_out_of_the_commit(world):
    await world.use(bash("touch new"), task=f"Use {TOKEN} for the API")
    assert "Use [a GitHub token] for" in git(world.repo, "log", "-1", world.state.deliveries[0].branch)
