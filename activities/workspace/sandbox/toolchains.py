"""The worker's own toolchains: the variables, folders and settings with which they work for a command."""

import contextlib
import json
import os
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from towpath.activities.workspace.sandbox.given_files import given_file
from towpath.language.encoding import text_of

CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
)  # fmt: skip
_FOLDER_VARIABLES = (
    "PYENV_ROOT", "RUSTUP_HOME", "GOROOT", "JAVA_HOME", "NVM_DIR", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR",
    "SSL_CERT_DIR", *CERTIFICATE_VARIABLES,
)  # fmt: skip
_PLAIN_VARIABLES = ("PATH", "LANG", "TZ", "PYENV_VERSION", "RUSTUP_TOOLCHAIN")
FIXED_VARIABLES = {
    "TERM": "dumb",
    "CI": "1",
    "PAGER": "cat",
    "GIT_EDITOR": "true",
    "PYTHONDONTWRITEBYTECODE": "1",
}
_TOOLCHAIN_SIGNS = ("pyvenv.cfg", "conda-meta", "include", "versions", "installs", "pkg/tool")
_UNDER_HOME = {
    "RUSTUP_HOME": ".rustup",
    "PYENV_ROOT": ".pyenv",
    "NVM_DIR": ".nvm",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
}
"""Where each toolchain is unless its variable says otherwise. A command has another home, so it is told."""
_MISE_FILE = ".config/mise/config.toml"


def environment(home: str, workspace: str) -> dict[str, str]:
    passed = {
        name: os.environ[name] for name in (*_PLAIN_VARIABLES, *_FOLDER_VARIABLES) if name in os.environ
    }
    roots = {
        name: str(Path.home() / path)
        for name, path in _UNDER_HOME.items()
        if os.path.isdir(Path.home() / path)
    }
    variables = {"PATH": os.defpath, "LANG": "C.UTF-8", **roots, **passed, **FIXED_VARIABLES, "HOME": home}
    variables["PATH"] = _without_our_own(variables["PATH"])
    if "MISE_DATA_DIR" in variables:
        variables |= {"MISE_TRUSTED_CONFIG_PATHS": workspace, "MISE_NOT_FOUND_AUTO_INSTALL": "0"}
    return variables


def _without_our_own(path: str) -> str:
    """The environment that Towpath is installed in is not the project's. The Python that it was made from may serve."""
    if sys.prefix == sys.base_prefix:
        return path
    folders = path.split(os.pathsep)
    others = [one for one in folders if os.path.realpath(one) != os.path.realpath(f"{sys.prefix}/bin")]
    return path if others == folders else os.pathsep.join([*others, f"{sys.base_prefix}/bin"])


def folders() -> list[Path]:
    variables = environment("", "")
    return [*_on_path(), *(Path(variables[name]) for name in _FOLDER_VARIABLES if name in variables)]


def to_hide() -> list[Path]:
    """After `pip install`, this hook of pyenv's rewrites its shims. They are read-only, so the command would fail."""
    root = environment("", "").get("PYENV_ROOT", os.devnull)
    hook = Path(root, "pyenv.d/exec/pip-rehash")
    return [hook] if os.path.isdir(hook) else []


def dotfiles(home: Path) -> dict[str, Path]:
    """Give the versions that asdf and mise use where a project names none. The rest of mise's file may be secret."""
    files = {}
    with contextlib.suppress(OSError):
        files[".tool-versions"] = (Path.home() / ".tool-versions").read_text(errors="replace")
    with contextlib.suppress(OSError, ValueError):
        tools = tomllib.loads(text_of((Path.home() / _MISE_FILE).read_bytes())).get("tools", {})
        lines = [f"{json.dumps(tool)} = {json.dumps(_version(wanted))}" for tool, wanted in tools.items()]
        files[_MISE_FILE] = "\n".join(["[tools]", *lines, ""])
    return {name: given_file(home, text) for name, text in files.items()}


def _version(wanted: object) -> object:
    if isinstance(wanted, list):
        return [_version(one) for one in wanted]
    return wanted.get("version", "latest") if isinstance(wanted, dict) else wanted


def _on_path() -> Iterator[Path]:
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
    elif toolchain and prefix.name != ".local" and not holds_home(prefix):
        yield prefix
    else:
        yield from (folder, prefix / "lib", prefix / "libexec")


def holds_home(path: Path) -> bool:
    return Path.home().is_relative_to(path) or path in (
        Path("/tmp"),
        Path("/var"),
        Path("/run"),
        Path("/home"),
    )
