"""Built-in pipelines, roles, prompts and prices."""

from functools import cache
from importlib.resources import files
from typing import Any

from ruamel.yaml import YAML

from towpath.contracts.roles import Role

_ROOT = files(__package__)


@cache
def table(name: str) -> dict[str, Any]:
    loaded: dict[str, Any] = YAML(typ="safe").load(text(f"{name}.yaml"))
    return loaded


def text(file: str) -> str:
    return (_ROOT / file).read_text(encoding="utf-8")


def prompt(name: str) -> str:
    return text(f"prompts/{name}.md").strip()


def note(name: str, /, **values: object) -> str:
    """Something that Towpath itself says to a model."""
    template: str = table("notes")[name]
    return template.strip().format(**values)


@cache
def roles() -> dict[str, Role]:
    """A variant's prompt file is added to its base's."""
    return {
        name: Role(**settings, **{"append" if "extends" in settings else "prompt": prompt(name)})
        for name, settings in table("roles").items()
    }


def pipelines() -> dict[str, bytes]:
    return _folder("pipelines")


def components() -> dict[str, bytes]:
    return _folder("components")


@cache
def _folder(name: str) -> dict[str, bytes]:
    found = sorted((_ROOT / name).iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".yaml"): file.read_bytes() for file in found}
