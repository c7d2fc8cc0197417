from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.directory_cache import DirectoryCache
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.activities.workspace.sandbox.unconfined import Unconfined
from towpath.contracts.run.workspace import Snapshot, Source
from towpath.testing import git, make_repo


async def test_a_directory_still_works_after_its_home_has_moved(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.txt": "one"})
    base = Snapshot(commit=git(repo, "rev-parse", "HEAD"), tree=git(repo, "rev-parse", "HEAD^{tree}"))
    source = Source(repo=str(repo), base=base.commit, origin=base, family="run")

    def hold(home):
        cache = DirectoryCache(home / "workspaces", Unconfined(WorkerSettings()))
        return cache.hold(
            cache.slot("run", "a@1", "agent"), "a@1", Snapshots(home, source, None), base, [], anew=False
        )

    (tmp_path / "first").mkdir()
    async with hold(tmp_path / "first"):
        pass
    async with hold((tmp_path / "first").rename(tmp_path / "second")) as directory:
        (directory.worktree.folder / "a.txt").write_text("another")
        assert not directory.is_new and await directory.worktree.edited() == ["a.txt"]
