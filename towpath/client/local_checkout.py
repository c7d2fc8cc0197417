"""Checking a run's files out on the caller's machine, and reading a person's edits back out of that checkout."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from towpath.client.linked_runs import read_source
from towpath.client.transport import Transport, translated
from towpath.contracts.base import Model
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.reading import DiffQuery, RunSource
from towpath.contracts.requests import Edits, ResumeRequest
from towpath.contracts.state import Acknowledgement
from towpath.git import Git, GitError
from towpath.language.credentials import find_secrets

_RECORD = ".git/towpath-checkout.json"
_IDENTITY = {"user.name": "Towpath", "user.email": "towpath@localhost", "commit.gpgsign": "false"}
_CUT_OFF = b"[The diff is cut off at 32 MiB.]\n"


class _Record(Model):
    """What a checkout was made from."""

    run: str
    tree: str
    """The files that the run was last known to have, against which edits are measured."""
    onto: str | None
    """The snapshot that was checked out, if that was not the run's present one."""
    adopted_by: str = ""
    """The id of the request that last handed edits back."""


async def check_out(
    transport: Transport, run: str, folder: str | os.PathLike[str], at: str, turn: int | None
) -> Path:
    path = Path(folder).expanduser().absolute()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InvalidInput(f"{path} is in the way; name a folder that is empty or does not exist")
    if turn is not None and not at:
        raise InvalidInput("a turn is one of an attempt's, so name that attempt too", "unknown_cut")
    state = await transport.state(run)
    if not state.snapshot:
        raise Refused(f"{run} has no files of its own; of a chain, check out a spec's run")
    source = await read_source(transport, run, at, turn)
    snapshot = source.snapshot if at else state.snapshot
    patch = await transport.read_whole(DiffQuery(run=run, snapshot=snapshot))
    if patch.endswith(_CUT_OFF):
        raise Refused("the run's change is over 32 MiB, which is too large to check out this way")
    delivered = bool(state.deliveries) and not at
    existed = path.exists()
    try:
        with _refusing_if_git_fails():
            await _write(path, run, source, patch, snapshot if at else None, delivered)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        if existed:
            path.mkdir(exist_ok=True)
        raise
    return path


async def _write(
    path: Path, run: str, source: RunSource, patch: bytes, onto: str | None, delivered: bool
) -> None:
    for member in source.members:
        folder = path / member.folder
        await _git_in(Path("/"))("clone", "--quiet", "--no-checkout", "--", member.repo, folder)
        git = _git_in(folder)
        if delivered and await git.has(f"origin/{source.branch}"):
            await git("checkout", "--quiet", "-B", source.branch, f"origin/{source.branch}")
            continue
        if not await git.has(member.base):
            await git("fetch", "--quiet", "origin", member.base)
        await git("checkout", "--quiet", "-B", source.branch, member.base)
        own = _part_for(member.folder, patch)
        if own:
            await git(
                "apply", "--cached", "--whitespace=nowarn", "-p2" if member.folder else "-p1", stdin=own
            )
            await git.configured(_IDENTITY)("commit", "--quiet", "--message", f"The work of {run}")
            # An LFS file that the run added is only a pointer until it is delivered.
            await git.configured({"lfs.skipdownloaderrors": "true"})("reset", "--quiet", "--hard")
            await git("clean", "--quiet", "-fdx")
    if len(source.members) == 1:
        tree = await _git_in(path).text("rev-parse", "HEAD^{tree}")
        (path / _RECORD).write_text(_Record(run=run, tree=tree, onto=onto).model_dump_json())


def _part_for(folder: str, patch: bytes) -> bytes:
    if not folder:
        return patch
    own = re.compile(b'diff --git "?a/' + re.escape(folder.encode()) + b"/")
    return b"".join(part for part in re.split(rb"(?m)^(?=diff --git )", patch) if own.match(part))


async def adopt(
    run: str,
    folder: str | os.PathLike[str],
    by: str | None,
    request_id: str,
    resume: Callable[[ResumeRequest], Awaitable[Acknowledgement]],
) -> Acknowledgement:
    path = Path(folder).expanduser().absolute()
    try:
        record = _Record.model_validate_json((path / _RECORD).read_bytes())
    except (OSError, ValueError):
        raise InvalidInput(
            f"{path} is no checkout of a run on one repository; make one with `towpath checkout {run} DIR`"
        ) from None
    if record.run != run:
        raise InvalidInput(f"{path} is a checkout of {record.run}, not of {run}")
    with _refusing_if_git_fails():
        tree, patch = await _edits(path, record.tree)
    if not patch and record.adopted_by == request_id:
        return Acknowledgement(run=run, request_id=request_id, repeat=True)
    if not patch and record.onto is None:
        raise InvalidInput(f"{path} has no edits that the run lacks; files that git ignores do not count")
    _check_can_travel(patch)
    with translated():
        request = ResumeRequest(
            request_id=request_id, edits=Edits(packed=Edits.pack(patch), onto=record.onto, by=by)
        )
    taken = await resume(request)
    (path / _RECORD).write_text(record.but(tree=tree, onto=None, adopted_by=request_id).model_dump_json())
    return taken


async def _edits(path: Path, since: str) -> tuple[str, bytes]:
    """Give the tree of the checkout's files, committed or not, and the patch to it. Its own index is left alone."""
    git = _git_in(path)
    if await git("ls-files", "--unmerged"):
        raise InvalidInput(f"{path} has conflicts that are not resolved")
    with tempfile.TemporaryDirectory() as scratch:
        apart = git.using(GIT_INDEX_FILE=shutil.copy2(path / ".git/index", scratch))
        await apart("add", "--all")
        tree = await apart.text("write-tree")
    return tree, await git("diff-tree", "-p", "--binary", "--full-index", since, tree)


def _check_can_travel(patch: bytes) -> None:
    """The patch goes into the run's history, where no secret may be."""
    added = b"\n".join(line[1:] for line in patch.split(b"\n") if line.startswith(b"+"))
    for kind, _ in find_secrets(added, {}):
        raise Refused(f"the edits hold {kind}; remove it, or have git ignore its file", "secret_in_change")
    if re.search(rb"(?m)^oid sha256:[0-9a-f]{64}$|^Subproject commit ", added):
        raise Refused(
            "edits to LFS files and submodules cannot be handed back; commit them on the delivered branch"
        )


def _git_in(folder: Path) -> Git:
    # A repository may track hooks, and an agent may have written one.
    return Git.as_caller(folder).configured({"core.hooksPath": os.devnull})


@contextlib.contextmanager
def _refusing_if_git_fails() -> Iterator[None]:
    try:
        yield
    except GitError as failure:
        raise Refused(f"on this machine, {failure.message}", failure.code) from None
