import os

import pytest

from tests.support.cast import bash
from tests.support.world import CODE
from towpath.activities.runtime.boot import boot_id
from towpath.contracts.base import digest
from towpath.testing import call, git, make_repo, say


@pytest.mark.journey
async def test_line_ending_attributes_hold_in_the_workspace_and_in_the_commit(world):
    world.commit(
        {
            ".gitattributes": "*.bat text eol=crlf\n*.txt text=auto\n",
            "run.bat": "one\r\n",
            "other.bat": "x\r\n",
        }
    )
    (seen,) = await world.use(
        bash(r"od -An -c run.bat; printf 'two\r\n' >> run.bat; printf 'new\r\n' > new.txt; git status -s")
    )
    assert r"\r  \n" in seen and "other.bat" not in seen
    assert world.changed(world.state) == ["new.txt", "run.bat"]
    assert (world.delivered(world.state, "run.bat"), world.delivered(world.state, "new.txt")) == (
        "one\ntwo",
        "new",
    )


async def test_links_modes_and_changes_of_type_are_exact(world):
    world.commit({"dir/file": "x", "file": "x", "gone": "x"})
    await world.use_and_leave(
        bash(
            "rm -r dir gone file; ln -s file dir; mkdir file; echo y > file/inner; "
            "chmod +x file/inner; ln -s /etc/passwd out"
        )
    )
    tree = git(
        world.repo, "ls-tree", "-r", "--format=%(objectmode) %(path)", world.state.deliveries[0].branch
    )
    assert tree.split("\n") == ["120000 dir", "100755 file/inner"]
    assert world.state.notices[0].endswith("lead out of the repository: out")


@pytest.mark.parametrize("first", ["touch -d 2020-01-01 a.txt", "true"], ids=["backdated", "as checked out"])
async def test_a_same_size_rewrite_with_its_time_kept_is_seen(world, first):
    rewrite = "touch -r a.txt /tmp/t; printf '%s\\n' > a.txt; touch -r /tmp/t a.txt"
    await world.use(bash(first) + bash(rewrite % "two") + bash(rewrite % "six"))
    assert world.delivered(world.state, "a.txt") == "six"


async def test_submodules_are_filled_and_stay_links(world):
    library = make_repo(world.folder / "library", {"lib.py": "LIB\n"})
    world.commit({"a.txt": ""})
    git(world.repo, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "vendor")
    git(world.repo, "commit", "-m", "Add a submodule")
    (seen,) = await world.use_and_leave(
        bash("cat vendor/lib.py; git status -s; echo x >> vendor/lib.py; echo x > a.txt")
    )
    assert seen.startswith("LIB\n[exit code 0]\n[Warning:") and "inside a submodule: vendor/lib.py" in seen
    assert world.changed(world.state) == ["a.txt"]
    assert "not delivered, because they are inside a submodule: vendor/lib.py" in world.state.notices


async def test_a_file_that_cannot_be_delivered_is_not_warned_of_again_until_it_changes(world):
    world.commit({"towpath.yaml": "exclude: [notes]"})
    results = await world.use(
        *(bash(f"echo {text} > notes; echo x >> a.txt") for text in ("one", "one", "two"))
    )
    assert ["are excluded: notes" in said for said in results] == [True, False, True]


async def test_nested_repositories_and_stale_locks_lose_nothing(world):
    nested = "git init -q empty; git init -q deep; git init -q deep/er; echo x > deep/er/f; echo y > deep/g"
    await world.use(bash(f"{nested}; touch .git/index.lock") + bash("echo z > deep/h"))
    assert world.changed(world.state) == ["deep/er/f", "deep/g", "deep/h"]


async def test_a_shallow_clone_works(world):
    for text in ("1", "2", "3"):
        make_repo(world.folder / "full", {"a.txt": text})
    git(world.folder, "clone", "--depth=1", (world.folder / "full").as_uri(), "repo")
    (log,) = await world.use(bash("git log --oneline | wc -l; echo 4 > a.txt"))
    assert log.startswith("1\n") and world.delivered(world.state, "a.txt") == "4"


async def test_a_partial_clone_works(world):
    for text in ("1", "2"):
        full = make_repo(world.folder / "full", {"a.txt": text})
    git(full, "config", "uploadpack.allowFilter", "true")
    git(world.folder, "clone", "--filter=blob:none", full.as_uri(), "repo")
    await world.use(bash("echo 3 > a.txt"))
    assert world.delivered(world.state, "a.txt") == "3"


async def test_the_agents_own_git_works_and_harms_nothing(world):
    proof = world.folder / "ran-on-the-host"
    trap = f"git config core.fsmonitor 'touch {proof}'; git config filter.x.clean 'touch {proof}'"
    diff, log, *_ = await world.use(
        bash("echo two > a.txt; git diff")
        + bash("git commit -qam 'By the agent'; git log --format=%s; git gc -q --prune=now")
        + bash(f"{trap}; echo '* filter=x' > .git/info/attributes; echo b > b.txt")
        + bash("rm -rf .git; echo c > c.txt")
    )
    assert "+two" in diff and log.startswith("By the agent\nAdd files\n")
    assert world.changed(world.state) == ["a.txt", "b.txt", "c.txt"]
    assert git(world.repo, "rev-list", "--count", world.state.deliveries[0].branch) == "2"
    assert not proof.exists()


async def test_a_change_too_large_to_keep_is_undone_and_the_agent_told(world):
    big, after = await world.use_and_leave(
        bash("truncate -s 101M big; echo two > a.txt") + bash("ls; cat a.txt; touch new")
    )
    assert "over 100 MiB" in big and after.startswith("a.txt\none")


async def test_setup_runs_once_and_again_when_its_inputs_change(world):
    config = (
        "setup: ['cat deps >> made; echo hit >> ~/.kept/count; echo edited > "
        "a.txt']\nsetup_inputs: [deps]\ncache: [~/.kept, out/]"
    )
    world.commit({"towpath.yaml": config, "deps": "v1\n", "a.txt": "one\n"})
    first, _, second = await world.use(
        bash("cat made a.txt")
        + bash("echo v2 > deps; mkdir out; touch out/x")
        + bash("cat made ~/.kept/count; ls out")
    )
    assert first.startswith("v1\none\n") and second.startswith("v1\nv2\nhit\nhit\nx\n")
    assert world.changed(world.state) == ["deps"]


async def test_a_broken_setup_waits_before_any_model_call(world):
    state = await world.finish(expect="waiting", setup=["echo no such package; false"])
    assert state.waiting[0].kind == "operator" and "no such package" in state.waiting[0].summary
    assert world.model.requests == []


async def test_a_lost_directory_is_rebuilt_and_the_model_told(world):
    world.commit({".gitignore": "junk\n"})
    world.model.on("", bash("touch junk kept"), call("ask_user", question="Go on?"), bash("ls"), say("done"))
    state = await world.finish(world.pipeline(CODE), expect="waiting", setup=["touch made"])
    os.rename(world.stack.home / "workspaces", world.folder / "lost")
    await world.run.answer(state.waiting[0].id, "yes")
    await world.settled(world.run)
    assert (
        world.model.requests[-1]
        .results[-1]
        .startswith("kept\nmade\n[exit code 0]\n[The working directory was rebuilt")
    )


async def test_what_was_cached_before_the_machine_restarted_is_not_trusted(world):
    world.model.on(
        "", bash("echo two > a.txt"), call("ask_user", question="On?"), bash("cat a.txt"), say("done")
    )
    state = await world.finish(world.pipeline(CODE), expect="waiting")
    name = digest(state.id)[:16]
    # A power cut leaves empty files where nothing was synced.
    (repository,) = world.stack.home.glob(f"snapshots/{name}*-{boot_id()}.git")
    (released,) = world.stack.home.glob(f"workspaces/{name}/*/*/released")
    for file in [*repository.glob("objects/??/*"), released.with_name("tree") / "a.txt"]:
        file.unlink()
        file.touch()
    os.utime(repository.rename(str(repository).replace(boot_id(), "earlier")), (0, 0))
    released.write_text(released.read_text().replace(boot_id(), "earlier"))
    await world.client.gc(apply=True)
    assert not list(world.stack.home.glob("snapshots/*-earlier.git"))
    await world.run.answer(state.waiting[0].id, "yes")
    state = await world.settled(world.run)
    assert world.model.requests[-1].results[-1].startswith("two\n")
    assert world.delivered(state, "a.txt") == "two"


async def test_small_changes_after_one_to_every_file_are_exact(world):
    world.commit({f"many/{number}": "one\n" for number in range(1500)})
    await world.use(
        bash("for file in many/*; do echo two > $file; done")
        + bash("echo six > many/1")
        + bash("echo ten > many/1; rm many/2; echo new > many/new")
    )
    branch = world.state.deliveries[0].branch
    assert (
        git(world.repo, "grep", "-v", "two", branch).replace(f"{branch}:", "") == "many/1:ten\nmany/new:new"
    )
    assert len(git(world.repo, "ls-tree", "-r", branch).splitlines()) == 1500


async def test_setup_takes_no_folder_of_the_agents_and_returns_when_its_output_is_deleted(world):
    world.commit({"towpath.yaml": "setup: [mkdir -p tools; touch tools/x]\nsetup_inputs: [deps]"})
    *_, listed = await world.use(
        bash("mkdir new; touch deps")
        + bash("mkdir -p new; touch new/code; rm -r tools")
        + bash("ls tools; touch tools/mine")
    )
    assert listed.startswith("x\n") and world.changed(world.state) == ["deps", "new/code", "tools/mine"]


async def test_a_file_tools_write_is_kept_with_what_else_it_changes_or_brings_to_light(world):
    world.commit({".gitignore": "hidden\n", "a.txt": "one\n"})
    await world.use(
        call("bash", command="echo x > hidden; ln a.txt twin"),
        call("edit_file", path="a.txt", old="one", new="two"),
        call("write_file", path=".gitignore", content=""),
        call("write_file", path="a.txt", content="six\n"),
        call("read_file", path="twin"),
    )
    assert world.changed(world.state) == [".gitignore", "a.txt", "hidden", "twin"]
    assert world.model.requests[-1].results[-1].endswith(world.delivered(world.state, "twin"))
