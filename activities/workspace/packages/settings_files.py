"""The settings of the worker's package managers. Their URLs may hold secrets, which `url_secrets` takes out."""

import configparser
import contextlib
import io
import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from cachetools import TTLCache, cached
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from towpath import catalog
from towpath.activities.workspace.sandbox import toolchains
from towpath.language.encoding import text_of


def of_the_user() -> dict[str, str]:
    """Give the lines that say where the registries are, by each file's path in a command's home.

    A file that its own program cannot read is left out.
    """
    files = {}
    for name, rule in catalog.table("registries")["files"].items():
        with contextlib.suppress(OSError, ValueError, configparser.Error, YAMLError):
            text = text_of(_path_of(name, rule).read_bytes())
            text = _FORMATS[rule["format"]](text, rule["keep"])
            if "://" in text:
                files[name] = text
    return files


def of_toolchains() -> dict[Path, str]:
    """Give the whole text of each settings file that lies in a folder which commands can read."""
    files = {}
    for path in _in_toolchains(os.environ.get("PATH", "")):
        with contextlib.suppress(OSError):
            files[path] = text_of(path.read_bytes())
    return files


@cached(TTLCache(1, 60))
def _in_toolchains(_path_variable: str) -> set[Path]:
    table = catalog.table("registries")["in_toolchains"]
    roots = {*map(Path, table["roots"]), *toolchains.folders()}
    prefixes = {
        *roots,
        *(inner for root in roots for pattern in table["inner"] for inner in root.glob(pattern)),
    }
    paths = (prefix / name for prefix in prefixes for name in table["names"])
    return {path.resolve() for path in paths if os.path.isfile(path)}


def _path_of(name: str, rule: dict[str, str]) -> Path:
    named = os.environ.get(rule.get("variable", ""))
    if named:
        return Path(named)
    if name.startswith(".config/") and os.environ.get("XDG_CONFIG_HOME"):
        return Path(os.environ["XDG_CONFIG_HOME"], name.removeprefix(".config/"))
    return Path.home() / name


def _kept(value: Any, keep: str, path: str = "") -> Any:
    if re.fullmatch(keep, path):
        return value
    if isinstance(value, list):
        return [kept for item in value if (kept := _kept(item, keep, path))]
    if isinstance(value, dict):
        inner = {key: _kept(item, keep, f"{path}/{key}".lstrip("/")) for key, item in value.items()}
        return {key: item for key, item in inner.items() if item}
    return None


def _lines(text: str, keep: str) -> str:
    return "".join(f"{line}\n" for line in text.splitlines() if re.fullmatch(keep, line))


def _yaml(text: str, keep: str) -> str:
    return json.dumps(_kept(YAML(typ="safe").load(text), keep), default=str)


def _ini(text: str, keep: str) -> str:
    whole, copy = configparser.RawConfigParser(), configparser.RawConfigParser()
    whole.read_string(text)
    copy.read_dict(_kept({name: dict(whole[name]) for name in whole.sections()}, keep))
    written = io.StringIO()
    copy.write(written)
    return written.getvalue()


def _toml(text: str, keep: str) -> str:
    def inline(value: Any) -> str:
        if isinstance(value, dict):
            return f"{{{', '.join(f'{key} = {inline(item)}' for key, item in value.items())}}}"
        if isinstance(value, list):
            return f"[{', '.join(map(inline, value))}]"
        return json.dumps(value, default=str)

    return "".join(f"{key} = {inline(value)}\n" for key, value in _kept(tomllib.loads(text), keep).items())


_FORMATS = {"lines": _lines, "yaml": _yaml, "ini": _ini, "toml": _toml}
