"""The files that a command can see."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.sandbox import toolchains
from towpath.activities.workspace.sandbox.command import CommandSpec
from towpath.contracts.names import SPEC_FOLDER

WORKSPACE = "/workspace"
OBJECTS = "/towpath/objects"
HOME = "/home/agent"

Mounts = dict[Path, tuple[str, ...]]
"""Bubblewrap's option for each path, without the path."""

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_SCRATCH = ("/tmp", "/var/tmp", "/var/run/postgresql")
"""Debian's Postgres and its clients meet in the last of these."""
_HIDE = ("--tmpfs",)


def host_mounts(settings: WorkerSettings) -> Mounts:
    mounts: Mounts = {}
    for path in map(Path, _SYSTEM):
        if path.is_symlink():
            mounts[path] = ("--symlink", os.readlink(path))
        elif path.exists():
            mounts[path] = ("--ro-bind", str(path))
    wanted = toolchains.folders()
    wanted += [Path("/etc/resolv.conf").resolve(), *(Path(path).expanduser() for path in settings.readable)]
    hidden = dict(_private(Path("/etc"))) | dict.fromkeys(toolchains.to_hide(), _HIDE)
    for prefix in {path for path in toolchains.folders() if not toolchains.holds_home(path)}:
        # Under a strict umask every file of a toolchain is private, and its mode then says nothing.
        if os.path.isdir(prefix) and prefix.stat().st_mode & stat.S_IROTH:
            hidden |= dict(_private(prefix / "etc")) | dict(_private(prefix, only_files=True))
    return with_readable(mounts, wanted) | hidden


def with_copies(mounts: Mounts, copies: dict[Path, Path]) -> Mounts:
    """Put each copy in the place of its original, wherever that would be visible."""
    visible = {path: copy for path, copy in copies.items() if any(map(path.is_relative_to, mounts))}
    return mounts | {path: ("--ro-bind", str(copy)) for path, copy in visible.items()}


def with_readable(mounts: Mounts, wanted: list[Path]) -> Mounts:
    around = [path for path in mounts if str(path) in _SYSTEM]
    new = [
        path
        for path in wanted
        if path.is_absolute() and os.path.exists(path) and not toolchains.holds_home(path)
    ]
    # A link cannot be mounted over, and needs no mount where its folder has one.
    linked = [path for path in new if path.is_symlink() and any(parent in mounts for parent in path.parents)]
    outside = [path for path in new if path not in linked and not any(map(path.is_relative_to, around))]
    return mounts | {path: ("--ro-bind-try", str(path)) for path in outside}


def _private(folder: Path, only_files: bool = False) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Hide what only its owner may read, because a worker that runs as root is that owner."""
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder):
            mode = entry.stat(follow_symlinks=False).st_mode
            if only_files and mode & stat.S_IXUSR:
                # That is a folder or a program.
                continue
            if stat.S_ISDIR(mode):
                yield from _private(Path(entry)) if mode & stat.S_IROTH else [(Path(entry), _HIDE)]
            elif stat.S_ISREG(mode) and not mode & stat.S_IROTH:
                yield Path(entry), ("--ro-bind", os.devnull)


def command_mounts(spec: CommandSpec) -> Mounts:
    def bind(path: Path, access: str) -> tuple[str, str]:
        return "--bind" if access == "write" else "--ro-bind", str(path)

    permissions = spec.permissions
    mounts: Mounts = {Path(WORKSPACE): bind(spec.folder, permissions.access), Path(HOME): _HIDE}
    for number, path in enumerate(_SCRATCH):
        mounts[Path(path)] = _HIDE
        if spec.scratch:
            (spec.scratch / str(number)).mkdir(parents=True, exist_ok=True)
            mounts[Path(path)] = bind(spec.scratch / str(number), "write")
    spec_folder = spec.folder / SPEC_FOLDER
    # The agent may have made it a link, which must not become a mount of whatever that names on the host.
    if permissions.artifacts != permissions.access and os.path.realpath(spec_folder) == str(spec_folder):
        if permissions.artifacts == "write":
            with contextlib.suppress(OSError):
                spec_folder.mkdir(parents=True)
        if spec_folder.is_dir():
            mounts[Path(WORKSPACE, SPEC_FOLDER)] = bind(spec_folder, permissions.artifacts)
    if spec.objects:
        mounts[Path(OBJECTS)] = bind(spec.objects, "read")
    mounts |= {Path(HOME, name): bind(kept, "write") for name, kept in spec.homes.items()}
    return mounts | {Path(HOME, name): bind(file, "read") for name, file in own_dotfiles(spec).items()}


def bound_in_place(folders: list[Path]) -> Mounts:
    return dict.fromkeys(map(Path, _SCRATCH), _HIDE) | {path: ("--bind", str(path)) for path in folders}


def own_dotfiles(spec: CommandSpec) -> dict[str, Path]:
    """A folder that the project keeps is the project's to fill."""
    return {
        name: file
        for name, file in spec.dotfiles.items()
        if not any(map(Path(name).is_relative_to, spec.homes))
    }


def _clear_the_way(mounts: Mounts) -> None:
    """A toolchain under /tmp is mounted inside the kept /tmp, where a command may have put a link in its way."""
    for scratch in (Path(path) for path in _SCRATCH if mounts[Path(path)] != _HIDE):
        for inside in (path.relative_to(scratch) for path in mounts if scratch in path.parents):
            for step in reversed([inside, *inside.parents[:-1]]):
                if (place := Path(mounts[scratch][1], step)).is_symlink():
                    place.unlink()


def arguments(
    host: Mounts, hidden: list[Path], spec: Mounts, share_network: bool, folder: str = WORKSPACE
) -> list[str]:
    exposed = [
        path for path in (*hidden, Path.home()) if path.is_dir() and any(map(path.is_relative_to, host))
    ]
    shown = {path: how for path, how in host.items() if not path.is_relative_to(WORKSPACE)}
    # A deeper mount goes over a shallower one, so a toolchain inside a hidden folder still shows.
    mounts = shown | dict.fromkeys(exposed, _HIDE) | spec
    _clear_the_way(mounts)
    options = [
        part
        for path in sorted(mounts, key=lambda path: len(path.parts))
        for part in (*mounts[path], str(path))
    ]
    return [
        *("--unshare-all", *(["--share-net"] if share_network else []), "--as-pid-1", "--die-with-parent"),
        *("--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", *options),
        # Root keeps its right to write kernel settings even with no capabilities.
        *("--ro-bind", "/proc/sys", "/proc/sys", "--remount-ro", "/", "--chdir", folder),
    ]
