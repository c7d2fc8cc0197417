"""`towpath pipelines`, `roles` and `components`: listing them, and copying a built-in to edit."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from towpath.cli import options
from towpath.cli.output import show, table

if TYPE_CHECKING:
    from towpath.contracts.roles import Listed

app = typer.Typer()

Folder = Annotated[Path, typer.Option("--repo", help="The checkout whose towpath.yaml counts.")]
Name = Annotated[str | None, typer.Argument(help="Print this built-in one.")]
Purposes = Annotated[list[str] | None, typer.Option(help="Only those for this; it may be repeated.")]
Tiers = Annotated[list[str] | None, typer.Option(help="basic, intermediate or advanced; it may be repeated.")]
Copy = Annotated[bool, typer.Option("--copy", help="Copy it into the checkout, to edit.")]


def _list(
    what: str,
    found: Mapping[str, tuple["Listed", dict[str, Any]]],
    columns: list[str],
    wanted: dict[str, list[str] | None],
    as_json: bool,
) -> None:
    """Each filter's count is of all that it rejects, whatever the other does."""
    from towpath.contracts.text import preview, suggest

    rows = [
        {**more, "name": name, "purpose": one.purpose or "other", "tier": one.tier or "basic"}
        | {"description": preview(one.description or "")}
        for name, (one, more) in found.items()
        if not one.internal
    ]
    known = {
        "purpose": sorted({row["purpose"] for row in rows}),
        "tier": ["basic", "intermediate", "advanced"],
    }
    filters = {key: values for key, given in wanted.items() if (values := list(filter(None, given or [])))}
    for key, values in filters.items():
        for value in sorted(set(values) - set(known[key])):
            raise typer.BadParameter(f'there is no {key} "{preview(value)}"; {suggest(value, known[key])}')
    hidden = {key: sum(row[key] not in filters.get(key, [row[key]]) for row in rows) for key in wanted}
    shown = [row for row in rows if all(row[key] in values for key, values in filters.items())]
    columns = ["name", "purpose", "tier", *columns, "description"]
    lines = [table([[key.upper() for key in columns], *([row[key] for key in columns] for row in shown)])]
    lines += [f"--{key} hides {hidden[key]} of {len(rows)}." for key in filters]
    show({what: shown, "hidden": hidden}, "\n".join(lines), as_json)


def _print(name: str, text: str, as_json: bool) -> None:
    show({"name": name, "text": text}, text.rstrip(), as_json)


def _copied(file: Path, as_json: bool) -> None:
    show({"path": str(file)}, f"Wrote {file}. In this repository it now stands in for the built-in.", as_json)


@app.command()
def pipelines(
    name: Name = None,
    purpose: Purposes = None,
    tier: Tiers = None,
    copy: Copy = False,
    repo: Folder = Path("."),
    as_json: options.Json = False,
) -> None:
    """List the pipelines that a run can name."""
    from towpath import catalog
    from towpath.cli import built_ins, checkout
    from towpath.client.arguments import read_file
    from towpath.contracts.errors import InvalidInput
    from towpath.contracts.roles import Listed
    from towpath.language.loading import load_pipeline

    if copy:
        return _copied(built_ins.copy_pipeline(name or "", repo), as_json)
    if name:
        return _print(name, built_ins.pipeline_text(name), as_json)
    project = checkout.project_in(repo)
    found = dict[str, tuple[Listed, dict[str, Any]]]()
    files = {name: ("built-in", text) for name, text in catalog.pipelines().items()}
    files |= {name: ("repository", read_file(file)) for name, file in checkout.own_pipelines_in(repo).items()}
    for name, (source, content) in files.items():
        try:
            found[name] = load_pipeline(name, content, project), {"source": source}
        except InvalidInput:
            found[name] = Listed(description=f"(invalid; see `towpath validate {name}`)"), {"source": source}
    return _list("pipelines", found, ["source"], {"purpose": purpose, "tier": tier}, as_json)


@app.command()
def roles(
    name: Name = None,
    purpose: Purposes = None,
    tier: Tiers = None,
    copy: Copy = False,
    repo: Folder = Path("."),
    as_json: options.Json = False,
) -> None:
    """List the roles that a step or agent:ROLE can name."""
    from towpath.cli import built_ins, checkout
    from towpath.language.roles import roles_for

    if copy:
        return _copied(built_ins.copy_role(name or "", repo), as_json)
    if name:
        return _print(name, built_ins.role_text(name), as_json)
    found = {
        name: (role, {"access": "read", "artifacts": "read"} | role.model_dump(exclude_defaults=True))
        for name, role in roles_for(checkout.project_in(repo)).items()
    }
    return _list("roles", found, ["access", "artifacts"], {"purpose": purpose, "tier": tier}, as_json)


@app.command()
def components(name: Name = None, as_json: options.Json = False) -> None:
    """List the built-in components that a step can use."""
    from towpath import catalog
    from towpath.cli.built_ins import known
    from towpath.language.components import built_in

    if name:
        return _print(name, known("component", name, catalog.components()).decode(), as_json)
    found = [{"name": name, "description": built_in(name).description or ""} for name in catalog.components()]
    return show({"components": found}, table([list(one.values()) for one in found]), as_json)
