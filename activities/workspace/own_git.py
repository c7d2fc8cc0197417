"""Following what commands do in their own `.git`, so that the snapshot has what `git status` there shows.

Files are snapshotted from the disk, whether or not they are staged. The commands' index and `info/exclude` decide only
what the disk cannot show: an ignored file that was added, a file that was removed from the index, and a mode that was
set there. Only names and modes are read from that `.git`.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Callable, Collection

from towpath import catalog
from towpath.activities.runtime.beneath import Beneath
from towpath.activities.workspace import dot_git
from towpath.activities.workspace.directory_cache import Directory
from towpath.activities.workspace.git.trees import ABSENT, is_under
from towpath.activities.workspace.git.worktree import pattern_for
from towpath.activities.workspace.patterns import matcher
from towpath.contracts import limits
from towpath.contracts.names import SPEC_FOLDER
from towpath.git import Git

_PLAIN = "100644"
_EXECUTABLE = "100755"

# Lists that are kept beside the directory.
_STAGED = "staged"
"""`MODE PATH` for each path at which the index last differed from the base."""
_SET_ASIDE = "set-aside"
"""`HASH PATH` for each untracked file that joins the snapshot only once it is changed or added."""
_ARRIVED = "arrived"
"""The ignored files that came with a snapshot from elsewhere, so that this index never had them."""


class OwnGit:
    """Made for one snapshot: `files_to_add` comes before it, and `files_to_remove` after."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._worktree = directory.worktree
        self._git = self._worktree.git.using(GIT_INDEX_FILE=self._worktree.folder / ".git/index")
        self._excludes = Beneath(self._worktree.folder, ".git/info/exclude")
        self._has_changed = False
        self._unstaged: list[str] = []

    async def note_arrivals(self) -> None:
        """Call this when the directory is opened, since it may have been given other files."""
        state = self._directory.state
        if state.followed != state.snapshot.tree:
            state.followed = state.snapshot.tree
            self._directory.write_paths(_ARRIVED, await self._hidden_from_git())

    async def files_to_add(self, allowed: Callable[[str], bool]) -> list[str]:
        """List the files that belong in the snapshot although the worker's git ignores them."""
        self._has_changed = self._take_excludes()
        forced = []
        version = dot_git.index_version(self._worktree)
        if version not in (0, self._directory.state.index):
            self._directory.state.index = version
            self._has_changed = True
            await self._read_index(allowed)
            is_cache = matcher(catalog.table("cache")["patterns"])
            added = await _ignored_in(self._git) - await _ignored_in(self._worktree.git)
            forced = [path for path in sorted(added) if not is_cache(path) and self._is_file(path)]
        self.release([path for path in self._changed_aside(forced) if allowed(path)])
        return forced

    async def files_to_remove(self, written: Collection[str]) -> list[str]:
        """List the snapshot's files that git no longer shows. `written` are the paths that have just changed."""
        has_new_rules = any(path.rpartition("/")[2] == ".gitignore" for path in written)
        if not (self._has_changed or has_new_rules) or not self._is_a_clone():
            return []
        hidden = await self._hidden_from_git() - set(self._directory.read_paths(_ARRIVED))
        # After `git mv a b`, a new `a` is meant to stay.
        unstaged = {path for path in self._unstaged if path not in written and self._is_file(path)}
        return sorted(hidden | unstaged)

    def set_aside(self, paths: list[str]) -> None:
        """Note untracked files that git shows, but that were not written as a part of the work."""
        known = self._aside()
        known |= {path: self._hash(path) for path in [*known, *paths]}
        self._directory.write_paths(_SET_ASIDE, (f"{digest} {path}" for path, digest in known.items()))

    def release(self, paths: Collection[str]) -> None:
        """Treat files that were set aside like any others from now on."""
        known = self._aside() if paths else {}
        if known.keys() & paths:
            self._worktree.include({pattern_for(path) for path in paths if path in known})
            others = (f"{digest} {path}" for path, digest in known.items() if path not in paths)
            self._directory.write_paths(_SET_ASIDE, others)

    def hide(self, paths: list[str]) -> None:
        """Have the commands' git ignore these paths too, since they will never be delivered."""
        if paths and self._excludes.is_regular():
            with self._excludes.open("ab") as stream:
                stream.write(os.fsencode("".join(f"{pattern_for(path)}\n" for path in paths)))

    def _aside(self) -> dict[str, str]:
        return _by_path(self._directory.read_paths(_SET_ASIDE))

    def _changed_aside(self, added: list[str]) -> list[str]:
        return [
            path for path, was in self._aside().items() if path in added or self._hash(path) not in (was, "-")
        ]

    def _hash(self, path: str) -> str:
        with contextlib.suppress(OSError), Beneath(self._worktree.folder, path).open() as stream:
            return hashlib.file_digest(stream, "sha1").hexdigest()
        return "-"

    def _is_file(self, path: str) -> bool:
        file = None if ".." in path.split("/") else self._worktree.inside(path)
        return file is not None and (file.is_symlink() or file.is_file())

    def _is_a_clone(self) -> bool:
        """After `rm -rf .git; git init`, an index that lacks a file says nothing about that file."""
        has_base = os.path.lexists(self._worktree.folder / ".git/objects/info/alternates")
        return has_base and dot_git.index_version(self._worktree) != 0

    async def _hidden_from_git(self) -> set[str]:
        """List the snapshot's files that are ignored and not in the commands' index."""
        ignored = {path for path in await _ignored_in(self._worktree.git) if not is_under(path, SPEC_FOLDER)}
        if not (ignored and dot_git.index_version(self._worktree)):
            return ignored
        listed = await self._git.run("ls-files", "-z")
        # An index that cannot be read must not look like an empty one.
        return set() if listed.code else ignored - set(os.fsdecode(listed.stdout).split("\0"))

    async def _read_index(self, allowed: Callable[[str], bool]) -> None:
        """Find the base's files that have just left the index, and put modes that were set there on the disk."""
        base = self._worktree.snapshots.source.base
        listed = await self._git.run("diff-index", "--cached", "-z", "--no-renames", base)
        if listed.code:
            return
        fields = os.fsdecode(listed.stdout).split("\0")[:-1]
        before = _by_path(self._directory.read_paths(_STAGED))
        staged = []
        for meta, path in zip(fields[::2], fields[1::2], strict=True):
            base_mode, mode, _, _, status = meta.removeprefix(":").split()
            if status == "U" or {"..", ".git"} & set(path.split("/")):
                continue
            staged.append(f"{mode} {path}")
            old_mode = before.get(path, base_mode)
            if mode == ABSENT and old_mode != ABSENT:
                self._unstaged.append(path)
            elif {mode, _PLAIN if old_mode == ABSENT else old_mode} == {_PLAIN, _EXECUTABLE} and allowed(
                path
            ):
                self._set_mode(path, mode)
        self._directory.write_paths(_STAGED, staged)
        if len(self._unstaged) > 1 and not (await self._git.run("ls-files", "-z", limit=1)).stdout:
            # `git rm -r --cached .` is the first half of applying new ignore rules.
            self._unstaged = []

    def _set_mode(self, path: str, mode: str) -> None:
        file = Beneath(self._worktree.folder, path)
        status = file.status()
        if status and file.is_regular() and bool(status.st_mode & stat.S_IXUSR) != (mode == _EXECUTABLE):
            file.chmod(status.st_mode | 0o111 if mode == _EXECUTABLE else status.st_mode & ~0o111)

    def _take_excludes(self) -> bool:
        """Copy the patterns that a command has put in `info/exclude`, and tell whether there were any."""
        theirs = self._excludes.read(limits.MIB) if self._excludes.is_regular() else b""
        known = {*self._worktree.excludes().splitlines(), f"/{SPEC_FOLDER}/".encode()}
        new = [line for line in theirs.splitlines() if line not in known]
        self._worktree.exclude(map(os.fsdecode, new))
        return bool(new)


async def _ignored_in(git: Git) -> set[str]:
    listed = await git.run("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    return set(os.fsdecode(listed.stdout).split("\0")[:-1])


def _by_path(lines: list[str]) -> dict[str, str]:
    return {path: value for value, _, path in (line.partition(" ") for line in lines)}
