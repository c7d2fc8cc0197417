"""Built-ins as text, and as files of a checkout. Nothing that is there is ever replaced."""

import io
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from towpath import catalog
from towpath.cli.checkout import own_pipelines_in, project_in, root_of
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.text import preview, suggest
from towpath.language.document import decode
from towpath.language.loading import PIPELINE_FOLDER, PROJECT_FILE, PROJECT_FILES, listed, load_pipeline

T = TypeVar("T")


def known(kind: str, name: str, found: Mapping[str, T], shown: list[str] | None = None) -> T:
    if name not in found:
        raise InvalidInput(f'there is no built-in {kind} "{preview(name)}"; {suggest(name, shown or found)}')
    return found[name]


def pipeline_text(name: str) -> str:
    """Give a built-in pipeline's text with the components that it uses, so that all of it can be edited."""
    content = known("pipeline", name, catalog.pipelines())
    used = [
        component
        for component in load_pipeline(name, content).components
        if component in catalog.components()
    ]
    parts = [f"  {one}:\n{textwrap.indent(catalog.components()[one].decode(), '    ')}" for one in used]
    if not parts:
        return content.decode()
    return content.decode() + "\ncomponents:\n" + "\n".join(parts)


def copy_pipeline(name: str, folder: Path) -> Path:
    text = pipeline_text(name)
    file = root_of(folder) / PIPELINE_FOLDER / f"{name}.yaml"
    own = own_pipelines_in(folder).get(name)
    if own:
        raise Refused(f"{own} exists; edit it, or remove it first")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    return file


def _prompt(name: str) -> dict[str, str]:
    """Give only the role's prompt. Its other settings stay unset, so that later releases can correct them."""
    role = known("role", name, catalog.roles(), listed(catalog.roles()))
    base = catalog.roles()[role.extends].prompt if role.extends else role.prompt
    return {"prompt": LiteralScalarString("\n\n".join(filter(None, (base, role.append))) + "\n")}


def role_text(name: str) -> str:
    prompt = _prompt(name)
    out = io.StringIO()
    settings = catalog.roles()[name].model_dump(exclude_defaults=True, exclude={"prompt", "append"})
    YAML().dump({name: settings | prompt}, out)
    return out.getvalue()


def copy_role(name: str, folder: Path) -> Path:
    root = root_of(folder)
    own = project_in(folder).roles.get(name)
    file = next((root / one for one in PROJECT_FILES if (root / one).exists()), root / PROJECT_FILE)
    if own and (own.prompt or own.append):
        raise Refused(f'{file} already has a prompt for "{name}"; edit it there')
    before = decode(file.name, file.read_bytes()) if file.exists() else ""
    yaml = YAML()
    out = io.StringIO()
    yaml.preserve_quotes = True
    yaml.width = 10_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    data = yaml.load(before) or {}
    data.setdefault("roles", {}).setdefault(name, {}).update(_prompt(name))
    yaml.dump(data, out)
    # A file of nothing but comments loads as nothing.
    kept = before if re.fullmatch(r"(\s*#.*\n)*", before) else ""
    file.write_text(kept + out.getvalue(), encoding="utf-8")
    return file
