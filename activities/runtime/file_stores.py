"""Named stores for files that are too large for the database: folders, and S3-compatible buckets."""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from towpath.activities.runtime.beneath import Beneath
from towpath.activities.runtime.ownership import confirm_ownership
from towpath.activities.runtime.settings import Bucket, WorkerSettings
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.files import StoredFile
from towpath.contracts.names import OUT_FOLDER
from towpath.contracts.text import preview, suggest


class FileStore:
    """Steps put files under `runs/`, by content, so a retry can never change what was recorded."""

    def __init__(self, settings: WorkerSettings, name: str) -> None:
        known = {"default": str(settings.home / "files")} | settings.stores
        if name not in known:
            raise InvalidInput(
                f'the worker has no store "{preview(name)}"; {suggest(name, known)} (its operator lists them in '
                "TOWPATH_STORES)"
            )
        self.name = name
        given = known[name]
        where = Bucket(url=given) if isinstance(given, str) else given
        self._root = where.url.rstrip("/")
        with self._explained():
            self._store = _connect(where)

    async def collect(self, run: str, workspace: Path) -> list[StoredFile]:
        """Store what a step left in its out folder."""
        files = []
        for name, _ in await asyncio.to_thread(files_in, workspace / OUT_FOLDER):
            with self._explained(), Beneath(workspace, f"{OUT_FOLDER}/{name}").open() as stream:
                sha256 = (await asyncio.to_thread(hashlib.file_digest, stream, "sha256")).hexdigest()
                key = f"runs/{run}/{sha256[:16]}/{name}"
                size = stream.tell()
                stream.seek(0)
                await obstore.put_async(self._store, key, stream)
            place = {"store": self.name, "key": key, "location": f"{self._root}/{key}"}
            files.append(StoredFile(name=name, size=size, sha256=sha256, **place))
        return files

    async def keep(self, file: StoredFile, folder: str) -> StoredFile:
        key = f"{folder.strip('/')}/{file.name}"
        if not file.key.startswith("runs/") or key.startswith("runs/") or not _is_plain(key):
            raise InvalidInput(f'"{preview(key)}" is no place to keep a file; name a folder outside runs/')
        await confirm_ownership()
        with self._explained():
            await obstore.copy_async(self._store, file.key, key)
        return file.but(key=key, location=f"{self._root}/{key}")

    async def fetch(self, file: StoredFile) -> bytes:
        with self._explained():
            body = (
                bytes(await obstore.get_range_async(self._store, file.key, start=0, length=file.size))
                if file.size
                else b""
            )
        # An imported run could name any key of the store.
        if hashlib.sha256(body).hexdigest() != file.sha256:
            raise Refused(f"{preview(file.name)} is no longer what the step stored", "store_failed")
        return body

    async def check(self) -> None:
        with self._explained():
            await obstore.list_with_delimiter_async(self._store, "runs/-")

    async def forget(self, run: str) -> None:
        with self._explained():
            async for batch in obstore.list(self._store, f"runs/{run}/"):
                await obstore.delete_async(self._store, [one["path"] for one in batch])

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            said = preview(str(error).partition("\n")[0], 300)
            raise Refused(f'the store "{self.name}" failed: {said}', "store_failed") from None


def _connect(where: Bucket) -> LocalStore | S3Store:
    if not where.url.startswith("s3://"):
        return LocalStore(os.path.expanduser(where.url), mkdir=True, automatic_cleanup=True)
    plain = (where.endpoint or "").startswith("http://")
    config = where.model_dump(exclude={"url"}, exclude_none=True)
    return S3Store.from_url(where.url, **config, client_options={"allow_http": plain})


def _is_plain(key: str) -> bool:
    return key.isprintable() and len(key) < 800 and not {"", ".", ".."} & set(key.split("/"))


def files_in(folder: Path) -> list[tuple[str, Path]]:
    """List the regular files in the folder. Links are refused, because one could name any file of the worker's."""
    if os.path.realpath(folder) != str(folder):
        raise InvalidInput(f"{OUT_FOLDER} is a link, so nothing in it was stored", "invalid_output")
    paths = sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    if len(paths) > limits.STORED_FILES:
        raise InvalidInput(f"a step may store {limits.STORED_FILES} files; archive them", "invalid_output")
    named = [(str(path.relative_to(folder)), path) for path in paths]
    for name, path in named:
        if (
            path.is_symlink()
            or not path.is_file()
            or path.stat().st_size > limits.STORED_FILE
            or not _is_plain(name)
        ):
            message = f"{preview(name)} cannot be stored: only regular files of up to 2 GiB with printable names can"
            raise InvalidInput(message, "invalid_output")
    return named
