"""What a command can see: its mounts and its environment."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from towpath.activities.runtime.settings import WorkerSettings
from towpath.contracts.names import SPEC_FOLDER
from towpath.contracts.roles import Permissions

WORKSPACE = "/workspace"
OBJECTS = "/towpath/objects"
HOME = "/home/agent"

Mounts = dict[Path, tuple[str, ...]]
"""Bubblewrap's option for each path, without the path."""

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_FOLDER_VARIABLES = (
    "PYENV_ROOT", "RUSTUP_HOME", "GOROOT", "JAVA_HOME", "NVM_DIR", "SSL_CERT_FILE", "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
)  # fmt: skip
_PLAIN_VARIABLES = ("PATH", "LANG", "TZ", "PYENV_VERSION", "RUSTUP_TOOLCHAIN")
_FIXED = {
    "TERM": "dumb",
    "CI": "1",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_EDITOR": "true",
    "PYTHONDONTWRITEBYTECODE": "1",
}
_TOOLCHAIN_SIGNS = ("pyvenv.cfg", "conda-meta", "include", "versions", "installs", "pkg/tool")
_HIDE = ("--tmpfs",)


def environment(home: str) -> dict[str, str]:
    passed = {
        name: os.environ[name] for name in (*_PLAIN_VARIABLES, *_FOLDER_VARIABLES) if name in os.environ
    }
    return {"PATH": os.defpath, "LANG": "C.UTF-8", **_default_roots(), **passed, **_FIXED, "HOME": home}


def _default_roots() -> dict[str, str]:
    """Toolchains that would look under the real home."""
    roots = {"RUSTUP_HOME": Path.home() / ".rustup", "PYENV_ROOT": Path.home() / ".pyenv"}
    return {name: str(root) for name, root in roots.items() if os.path.isdir(root)}


def host_mounts(settings: WorkerSettings) -> Mounts:
    mounts: Mounts = {}
    for path in map(Path, _SYSTEM):
        if path.is_symlink():
            mounts[path] = ("--symlink", os.readlink(path))
        elif path.exists():
            mounts[path] = ("--ro-bind", str(path))
    variables = environment(HOME)
    wanted = [*_toolchains(), *(Path(variables[name]) for name in _FOLDER_VARIABLES if name in variables)]
    wanted += [Path("/etc/resolv.conf").resolve(), *(Path(path).expanduser() for path in settings.readable)]
    return with_readable(mounts, wanted) | dict(_private(Path("/etc")))


def with_readable(mounts: Mounts, wanted: list[Path]) -> Mounts:
    around = [path for path in mounts if str(path) in _SYSTEM]
    new = [path for path in wanted if path.is_absolute() and os.path.exists(path) and not _holds_home(path)]
    # A link cannot be mounted over, and needs no mount where its folder has one.
    linked = [path for path in new if path.is_symlink() and any(parent in mounts for parent in path.parents)]
    outside = [path for path in new if path not in linked and not any(map(path.is_relative_to, around))]
    return mounts | {path: ("--ro-bind-try", str(path)) for path in outside}


def _holds_home(path: Path) -> bool:
    return Path.home().is_relative_to(path) or path in (
        Path("/tmp"),
        Path("/var"),
        Path("/run"),
        Path("/home"),
    )


def _toolchains() -> Iterator[Path]:
    for folder in (
        Path(part) for part in os.environ.get("PATH", "").split(os.pathsep) if os.path.isabs(part)
    ):
        yield from _installation(folder)
        with contextlib.suppress(OSError):
            if str(folder) not in ("/bin", "/sbin", "/usr/bin", "/usr/sbin"):
                for program in folder.iterdir():
                    if program.is_symlink():
                        target = program.resolve()
                        yield from _installation(target.parent) if target.parent.name == "bin" else [target]


def _installation(folder: Path) -> Iterator[Path]:
    """List what a folder on PATH needs. Only a toolchain's whole prefix is shown: another may hold credentials."""
    prefix = folder.parent
    toolchain = any(os.path.exists(prefix / sign) for sign in _TOOLCHAIN_SIGNS) and not os.path.exists(
        prefix / ".env"
    )
    if folder.name not in ("bin", "sbin", "shims"):
        yield folder
    elif toolchain and prefix.name != ".local" and not _holds_home(prefix):
        yield prefix
    else:
        yield from (folder, prefix / "lib", prefix / "libexec")


def _private(folder: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Hide what only its owner may read, because a worker that runs as root is that owner."""
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder):
            mode = entry.stat(follow_symlinks=False).st_mode
            if stat.S_ISDIR(mode):
                yield from _private(Path(entry)) if mode & stat.S_IROTH else [(Path(entry), _HIDE)]
            elif stat.S_ISREG(mode) and not mode & stat.S_IROTH:
                yield Path(entry), ("--ro-bind", os.devnull)


def command_mounts(
    folder: Path, permissions: Permissions, objects: Path | None, homes: dict[str, Path]
) -> Mounts:
    def bind(path: Path, access: str) -> tuple[str, str]:
        return "--bind" if access == "write" else "--ro-bind", str(path)

    mounts: Mounts = {
        Path(WORKSPACE): bind(folder, permissions.access),
        Path("/tmp"): _HIDE,
        Path(HOME): _HIDE,
    }
    spec = folder / SPEC_FOLDER
    # The agent may have made it a link, which must not become a mount of whatever that names on the host.
    if permissions.artifacts != permissions.access and os.path.realpath(spec) == str(spec):
        if permissions.artifacts == "write":
            with contextlib.suppress(OSError):
                spec.mkdir(parents=True)
        if spec.is_dir():
            mounts[Path(WORKSPACE, SPEC_FOLDER)] = bind(spec, permissions.artifacts)
    if objects:
        mounts[Path(OBJECTS)] = bind(objects, "read")
    return mounts | {Path(HOME, name): bind(kept, "write") for name, kept in homes.items()}


def arguments(host: Mounts, hidden: list[Path], spec: Mounts, network: bool) -> list[str]:
    exposed = [
        path for path in (*hidden, Path.home()) if path.is_dir() and any(map(path.is_relative_to, host))
    ]
    shown = {path: how for path, how in host.items() if not path.is_relative_to(WORKSPACE)}
    # A deeper mount goes over a shallower one, so a toolchain inside a hidden folder still shows.
    mounts = shown | dict.fromkeys(exposed, _HIDE) | spec
    options = [
        part
        for path in sorted(mounts, key=lambda path: len(path.parts))
        for part in (*mounts[path], str(path))
    ]
    return [
        *("--unshare-all", *(["--share-net"] if network else []), "--as-pid-1", "--die-with-parent"),
        *("--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", *options),
        # Root keeps its right to write kernel settings even with no capabilities.
        *("--ro-bind", "/proc/sys", "/proc/sys", "--remount-ro", "/", "--chdir", WORKSPACE),
    ]
