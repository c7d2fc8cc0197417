"""A family's snapshot repository: a cache on this disk of the packs in Postgres."""

import asyncio
import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from towpath.activities.runtime.boot import boot_id
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.filters import with_filters
from towpath.activities.workspace.git.mirror import Mirror
from towpath.activities.workspace.git.multi_repo import compose
from towpath.activities.workspace.git.user_repo import make_repository, signed
from towpath.contracts.base import digest
from towpath.contracts.run.workspace import Snapshot, Source
from towpath.git import Git, GitError, nul_separated
from towpath.store import Store
from towpath.store.facts import Facts

_BYTE_EXACT = "* -text -eol -filter -ident -working-tree-encoding\n"


class Snapshots:
    def __init__(self, home: Path, source: Source, store: Store | None) -> None:
        self.source = source
        self.mirror = Mirror(home, source.repo, only=source.base if source.sealed else None)
        # Nothing here is synced to disk, so after a restart of the machine it is filled again under another name.
        name = f"{digest(source.family)[:16]}{digest(source.repo)[:8]}-{boot_id()}.git"
        self.path = home / "snapshots" / name
        self._store = store
        shallow = self.mirror.path / "shallow"
        self.git = Git.sealed(self.path).using(GIT_SHALLOW_FILE=shallow)
        same_objects = self.mirror.git.using(GIT_OBJECT_DIRECTORY=self.path / "objects")
        self.converting = with_filters(same_objects, source.filters)
        """A git for the same objects, which applies the repository's attributes for line endings and filters."""
        self.built: dict[tuple[tuple[trees.Item, ...], bool], str] = {}
        """The tree made from each list of changes, converted or not. One activity often asks for it several times."""

    async def ensure(self, *snapshots: Snapshot) -> None:
        if self.source.members and not self.mirror.holds(self.source.base):
            await compose(self.mirror, self.source.members)
        await self.mirror.fetch(self.source.base)
        alternates = f"../../../repositories/{self.mirror.path.name}/objects\n"
        files = {"info/attributes": _BYTE_EXACT, "objects/info/alternates": alternates}
        make_repository(self.path, files, synced=False)
        # So that `gc` sees that it is in use.
        self.path.touch()
        for snapshot in snapshots:
            if snapshot.commit != self.source.base and not await self._has(snapshot.commit):
                await self._download(snapshot.commit)

    async def _has(self, commit: str) -> bool:
        is_loose = (self.path / "objects" / commit[:2] / commit[2:]).exists()
        return is_loose or await self.git.has(commit)

    async def tags(self) -> dict[str, str]:
        """Give the base's tags. The repository is asked once for a family of runs on each worker."""
        if self.source.members:
            return {}
        file = self.path / f"tags-{self.source.base}.json"
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads(file.read_bytes()))
        tags = await self.mirror.tags(self.source.base)
        file.write_text(json.dumps(tags))
        return tags

    async def _download(self, commit: str) -> None:
        family = self.source.family
        line = await self._store.facts.ancestry(family, commit) if self._store else []
        if not (self._store and line):
            raise GitError(f"the database has no snapshot {commit}; do all workers use the same one?")
        known = await self.git.text("cat-file", "--batch-check", stdin="\n".join(line).encode())
        for answer in known.splitlines():
            if answer.endswith("missing"):
                with tempfile.TemporaryFile(dir=self.path) as file:
                    await self._store.facts.read_pack(family, answer[:40], file)
                    file.seek(0)
                    await self.git("index-pack", "--stdin", "--fix-thin", stdin=file)

    async def commit(self, tree: str, parent: Snapshot, facts: Facts) -> Snapshot:
        """Snapshot a tree, and add its pack to `facts`. The same tree and parent always give the same commit."""
        if tree == parent.tree:
            return parent
        git = signed(self.git)
        commit = await git.text("commit-tree", "-p", parent.commit, "-m", "snapshot", tree)
        snapshot = Snapshot(commit=commit, tree=tree)
        if self._store is None:
            return snapshot
        wanted = f"{commit}\n^{parent.commit}\n".encode()
        with tempfile.TemporaryFile(dir=self.path) as file:
            await self.git(
                "pack-objects", "--quiet", "--revs", "--thin", "--stdout", stdin=wanted, stdout=file
            )
            file.seek(0)
            await self._store.facts.add_pack(facts, commit, parent.commit, file)
        return snapshot

    async def merge(self, ours: Snapshot, theirs: Snapshot, facts: Facts) -> Snapshot | list[str]:
        """The merge of two snapshots, or the files in conflict."""
        tree, conflicts = await trees.merge(self.git, ours.commit, theirs.commit)
        return conflicts or await self.commit(tree, ours, facts)

    async def tree_with(self, tree: str, items: list[trees.Item]) -> str:
        """Give the tree that has these items in place of its own."""
        with self.scratch() as (git, _):
            await git("read-tree", tree)
            await trees.stage(git, items)
            return await git.text("write-tree")

    @contextlib.contextmanager
    def scratch(self) -> Iterator[tuple[Git, Git]]:
        """Give `git` and `converting` for an empty folder and an empty index, which they share."""
        folder = Path(tempfile.mkdtemp(dir=self.path, prefix="scratch-"))
        tree = folder / "tree"
        try:
            tree.mkdir()
            place = {"GIT_WORK_TREE": tree, "GIT_INDEX_FILE": folder / "index"}
            yield self.git.using(tree, **place), self.converting.using(tree, **place)
        finally:
            # It may hold a whole checkout, and the event loop has heartbeats to send.
            asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, folder, True)


async def stage_as_checked_out(raw: Git, converting: Git, tree: str, paths: list[str]) -> None:
    """Put these paths of a repository's tree into a scratch index, with the bytes that a checkout would have."""
    listed = nul_separated(paths)
    apart = converting.using(GIT_INDEX_FILE=f"{converting.cwd}.index")
    await apart("read-tree", tree)
    await apart("checkout-index", "-z", "--stdin", stdin=listed)
    await raw("update-index", "--add", "--replace", "-z", "--stdin", stdin=listed)
