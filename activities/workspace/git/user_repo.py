"""The user's repository, and what every repository of Towpath's has in common."""

import asyncio
import contextlib
import hashlib
import os
import re
import shutil
import uuid
from datetime import UTC, datetime
from pathlib import Path

from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.contracts.names import is_url
from towpath.contracts.pipeline.definition import Author
from towpath.contracts.text import preview
from towpath.git import Git
from towpath.language.encoding import text_of

_CONFIG = """\
[core]
\trepositoryformatversion = 0
\tbare = true
\tfsync = {fsync}
\tfsyncMethod = batch
\tquotePath = false
\tautocrlf = false
\tsafecrlf = false
\thooksPath = /dev/null
[gc]
\tauto = 0
[maintenance]
\tauto = false
[fetch]
\tunpackLimit = 1
"""
UNBORN_HEAD = "ref: refs/heads/none\n"

_TOWPATH = Author(name="Towpath", email="towpath@localhost", date=datetime(2000, 1, 1, tzinfo=UTC))

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
EMPTY_COMMIT_BODY = b"""\
tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904
author Towpath <towpath@localhost> 946684800 +0000
committer Towpath <towpath@localhost> 946684800 +0000

empty
"""
EMPTY_COMMIT = hashlib.sha1(
    b"commit %d\0%b" % (len(EMPTY_COMMIT_BODY), EMPTY_COMMIT_BODY), usedforsecurity=False
).hexdigest()
"""The base of files that come from no repository. Any host can make it."""


def signed(git: Git, author: Author = _TOWPATH) -> Git:
    fields = {"NAME": author.name, "EMAIL": author.email, "DATE": f"@{int(author.date.timestamp())} +0000"}
    return git.using(
        None, **{f"GIT_{who}_{key}": fields[key] for who in ("AUTHOR", "COMMITTER") for key in fields}
    )


async def refs_of(
    repo: str, *patterns: str, git: Git | None = None, was_reached: bool = True
) -> dict[str, str]:
    result = await (git or Git.as_user()).run("ls-remote", "--", repo, *patterns)
    result.raise_if_outage(was_reached)
    if result.code:
        shown = re.sub(r"://[^/]*@", "://", repo)
        raise InvalidInput(f"cannot read {shown}: {result.stderr}", "not_a_repository")
    return {line.split("\t")[1]: line[:40] for line in os.fsdecode(result.stdout).splitlines()}


def make_repository(path: Path, files: dict[str, str], synced: bool = True) -> None:
    """A bare repository that appears whole or not at all. Unless it is `synced`, a power cut may corrupt it."""
    if path.exists():
        return
    draft = path.with_name(f"draft-{uuid.uuid4().hex}")
    for folder in ("objects/info", "objects/pack", "refs", "info"):
        (draft / folder).mkdir(parents=True)
    config = _CONFIG.format(fsync="objects,pack-metadata,reference" if synced else "none")
    for name, content in {"HEAD": UNBORN_HEAD, "config": config, **files}.items():
        with open(draft / name, "w") as file:
            file.write(content)
            if synced:
                file.flush()
                os.fsync(file.fileno())
    try:
        draft.rename(path)
    except OSError:
        shutil.rmtree(draft)
        if not path.exists():
            raise


async def locate(repo: str) -> str:
    """A URL as it is, or the root of a local repository."""
    if is_url(repo):
        return repo
    if not os.path.isabs(repo) or not os.path.isdir(repo):
        raise InvalidInput(
            f"{preview(repo, 300)} is no folder that the worker can see; give an absolute path or a URL",
            "not_a_repository",
        )
    git = Git.as_user(Path(repo))
    kind = await git.run("rev-parse", "--is-inside-work-tree", "--show-object-format")
    if kind.code:
        reason = "" if "not a git repository" in kind.stderr else f" ({kind.stderr})"
        raise InvalidInput(f"{repo} is not a git repository{reason}", "not_a_repository")
    if b"sha1" not in kind.stdout:
        raise InvalidInput(f"{repo} uses SHA-256 object names, which Towpath does not support")
    return await git.text("rev-parse", "--show-toplevel" if b"true" in kind.stdout else "--absolute-git-dir")


def is_checkout(repo: str) -> bool:
    return not is_url(repo) and (Path(repo) / ".git").exists()


async def is_dirty(repo: str) -> bool:
    status = (
        "-c",
        "core.fsmonitor=false",
        "status",
        "--porcelain",
        "--",
        ".",
        ":!towpath.yaml",
        ":!.towpath",
    )
    return is_checkout(repo) and bool((await Git.as_user(Path(repo)).run(*status, limit=1)).stdout)


async def identity(repo: str) -> tuple[str, str]:
    git = Git.as_user(Path("/" if is_url(repo) else repo))
    listed = await git.run("config", "-z", "--get-regexp", r"^user\.(name|email)$")
    found = dict(entry.partition("\n")[::2] for entry in listed.stdout.decode(errors="replace").split("\0"))
    name, email = (found.get(f"user.{key}", "").strip() for key in ("name", "email"))
    return name or "Towpath", email or "towpath@localhost"


async def own_excludes(repo: str) -> list[str]:
    """List a checkout's ignore patterns that no clone has: the user's global ones, then `info/exclude`."""
    if not is_checkout(repo):
        return []
    git = Git.as_user(Path(repo))
    configured, local = await asyncio.gather(
        git.run("config", "--path", "core.excludesFile"), git.text("rev-parse", "--git-path", "info/exclude")
    )
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    lines: list[str] = []
    for file in (os.fsdecode(configured.stdout).strip() or usual, local):
        with (
            contextlib.suppress(OSError),
            Path(repo, file).open("rb") as stream,
        ):
            lines += text_of(stream.read(limits.FILE_BYTES)).splitlines()
    return [line for line in lines if line.strip() and not line.startswith("#")]
