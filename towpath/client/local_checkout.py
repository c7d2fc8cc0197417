"""Checking a run's files out on the caller's machine, and reading a person's edits back out of that checkout."""

import asyncio
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from towpath import catalog
from towpath.client.linked_runs import read_source
from towpath.client.transport import Transport, translated
from towpath.contracts.base import Model
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.reading import ReadRequest, RunSource
from towpath.contracts.requests import Edits, ResumeRequest
from towpath.contracts.state import Acknowledgement
from towpath.contracts.text import preview

_RECORD = ".git/towpath-checkout.json"
_CUT_OFF = b"[The diff is cut off at 32 MiB.]\n"
_IDENTITY = ("-c", "user.name=Towpath", "-c", "user.email=towpath@localhost", "-c", "commit.gpgsign=false")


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
    patch = await transport.read_whole(ReadRequest(what="diff", run=run, snapshot=snapshot))
    if patch.endswith(_CUT_OFF):
        raise Refused("the run's change is over 32 MiB, which is too large to check out this way")
    delivered = bool(state.deliveries) and not at
    existed = path.exists()
    try:
        await asyncio.to_thread(_write, path, run, source, patch, snapshot if at else None, delivered)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        if existed:
            path.mkdir(exist_ok=True)
        raise
    return path


def _write(path: Path, run: str, source: RunSource, patch: bytes, onto: str | None, delivered: bool) -> None:
    for member in source.members:
        folder = path / member.folder
        _git(Path("/"), "clone", "--quiet", "--no-checkout", "--", member.repo, folder)
        if delivered and _has(folder, f"origin/{source.branch}"):
            _git(folder, "checkout", "--quiet", "-B", source.branch, f"origin/{source.branch}")
            continue
        if not _has(folder, member.base):
            _git(folder, "fetch", "--quiet", "origin", member.base)
        _git(folder, "checkout", "--quiet", "-B", source.branch, member.base)
        own = _part_for(member.folder, patch)
        if own:
            _git(
                folder,
                "apply",
                "--cached",
                "--whitespace=nowarn",
                f"-p{2 if member.folder else 1}",
                stdin=own,
            )
            _git(folder, *_IDENTITY, "commit", "--quiet", "--message", f"The work of {run}")
            # An LFS file that the run added is only a pointer until it is delivered.
            _git(folder, "-c", "lfs.skipdownloaderrors=true", "reset", "--quiet", "--hard")
            _git(folder, "clean", "--quiet", "-fdx")
    if len(source.members) == 1:
        tree = _git(path, "rev-parse", "HEAD^{tree}").decode().strip()
        (path / _RECORD).write_text(_Record(run=run, tree=tree, onto=onto).model_dump_json())


def _has(folder: Path, commit: str) -> bool:
    return subprocess.run(["git", "cat-file", "-e", commit], cwd=folder, capture_output=True).returncode == 0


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
    tree, patch = await asyncio.to_thread(_edits, path, record.tree)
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


def _edits(path: Path, since: str) -> tuple[str, bytes]:
    """Give the tree of the checkout's files, committed or not, and the patch to it. Its own index is left alone."""
    with tempfile.TemporaryDirectory() as scratch:
        index = str(shutil.copy2(path / ".git/index", scratch))
        if _git(path, "ls-files", "--unmerged"):
            raise InvalidInput(f"{path} has conflicts that are not resolved")
        _git(path, "add", "--all", GIT_INDEX_FILE=index)
        tree = _git(path, "write-tree", GIT_INDEX_FILE=index).decode().strip()
    return tree, _git(path, "diff-tree", "-p", "--binary", "--full-index", since, tree)


def _check_can_travel(patch: bytes) -> None:
    """The patch goes into the run's history, where no secret may be."""
    added = b"\n".join(line[1:] for line in patch.split(b"\n") if line.startswith(b"+"))
    table = catalog.table("credentials")
    for kind, pattern in table["patterns"].items():
        for found in re.finditer(pattern.encode(), added):
            if not re.search(table["placeholder"].encode(), found[0]):
                raise Refused(
                    f"the edits hold {kind}; remove it, or have git ignore its file", "secret_in_change"
                )
    if re.search(rb"(?m)^oid sha256:[0-9a-f]{64}$|^Subproject commit ", added):
        raise Refused(
            "edits to LFS files and submodules cannot be handed back; commit them on the delivered branch"
        )


def _git(folder: Path, *arguments: str | Path, stdin: bytes = b"", **environment: str) -> bytes:
    # A repository may track hooks, and an agent may have written one.
    command = ["git", "-c", f"core.hooksPath={os.devnull}", *map(str, arguments)]
    own = {
        name: value
        for name, value in os.environ.items()
        if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    done = subprocess.run(command, cwd=folder, input=stdin, env=own | environment, capture_output=True)
    if done.returncode:
        raise Refused(
            f"git failed on this machine: {preview(done.stderr.decode(errors='replace'), 600)}", "git_failed"
        )
    return done.stdout
