"""Commands for writing pipelines and setting up a repository. None needs the stack."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from towpath.cli import options
from towpath.cli.output import show, table

if TYPE_CHECKING:
    from towpath.contracts.pipeline import Pipeline
    from towpath.contracts.project import Project

app = typer.Typer()

Folder = Annotated[Path, typer.Option("--repo", help="The checkout whose towpath.yaml counts.")]


def _project(folder: Path) -> "Project":
    from towpath.client.arguments import read_file
    from towpath.language.loading import PROJECT_FILES, load_project

    file = next((file for name in PROJECT_FILES if (file := _root(folder) / name).is_file()), None)
    return load_project(read_file(file), file.name) if file else load_project(None)


def _root(folder: Path) -> Path:
    folder = folder.expanduser().resolve()
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)


def _own_pipelines(folder: Path) -> dict[str, Path]:
    from towpath.language.loading import PIPELINE_FOLDER, SUFFIXES

    return {
        file.stem: file
        for file in sorted((_root(folder) / PIPELINE_FOLDER).glob("*"))
        if file.suffix in SUFFIXES
    }


def _pipeline(name: str, is_file: bool, folder: Path) -> "Pipeline":
    from towpath.client.arguments import read_file
    from towpath.language import loading

    project, own = _project(folder), _own_pipelines(folder)
    if is_file or name in own:
        path = name if is_file else str(own[name])
        return loading.load_pipeline(path, read_file(path), project)
    return loading.named_pipeline(name, project, list(own))


@app.command()
def init(
    repo: Annotated[Path, typer.Option(help="The checkout.")] = Path("."),
    force: Annotated[bool, typer.Option("--force", help="Replace an existing towpath.yaml.")] = False,
    as_json: options.Json = False,
) -> None:
    """Detect a repository's setup and checks, try them, and write towpath.yaml."""
    from towpath.cli.initializing import initialize

    raise typer.Exit(initialize(repo, force, as_json))


@app.command()
def validate(
    file: Annotated[str, typer.Argument(help="A pipeline's file or name, a chain file, or a towpath.yaml.")],
    repo: Annotated[
        Path | None, typer.Option(help="The checkout whose roles count. The file's own if left out.")
    ] = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print the graph, as Mermaid.")] = False,
    as_json: options.Json = False,
) -> None:
    """Report every problem in a pipeline, or print its hash."""
    from towpath.client.arguments import names_a_file, read_file
    from towpath.contracts.chains import in_order
    from towpath.contracts.errors import InvalidFile
    from towpath.language import chains, graph, loading

    is_file = names_a_file(file) or Path(file[:255]).is_file()
    folder = repo or (Path(file).parent if is_file else Path("."))
    try:
        if Path(file).name.lower().endswith(loading.PROJECT_FILES):
            loading.load_project(read_file(file), file)
            return show({"valid": True, "problems": []}, f"{file} is valid.", as_json)
        if is_file and chains.is_chain(file, content := read_file(file)):
            chain = chains.load_chain(file, content)
            name = str(Path(file).parent / chain.pipeline) if names_a_file(chain.pipeline) else chain.pipeline
            _pipeline(name, names_a_file(name), folder)
            specs, forced = in_order(chain.specs)
            warnings = [
                f"the specs' needs form a cycle, so {one} goes before something that it needs"
                for one in forced
            ]
            document = {
                "valid": True,
                "problems": [],
                "order": [spec.id for spec in specs],
                "warnings": warnings,
            }
            return show(document, "\n".join([f"{file} is valid: {len(specs)} specs.", *warnings]), as_json)
        pipeline = _pipeline(file, is_file, folder)
    except InvalidFile as invalid:
        lines = "\n".join(f"{problem} [{problem.code}]" for problem in invalid.problems)
        show(
            {
                "valid": False,
                "problems": invalid.problems,
                "error": {"code": invalid.code, "message": invalid.message},
            },
            lines,
            as_json,
        )
        raise typer.Exit(2) from None
    digest, drawing = loading.canonical_hash(pipeline), graph.mermaid(pipeline) if mermaid else None
    document = {"valid": True, "problems": [], "id": pipeline.id, "hash": digest} | (
        {"mermaid": drawing} if drawing else {}
    )
    return show(document, f"{drawing}\n  %% {digest}" if drawing else f"{file} is valid: {digest}", as_json)


@app.command()
def pipelines(
    name: Annotated[str | None, typer.Argument(help="Print this built-in one, to copy and change.")] = None,
    repo: Folder = Path("."),
    as_json: options.Json = False,
) -> None:
    """List the pipelines that a run can name."""
    from towpath import catalog
    from towpath.client.arguments import read_file
    from towpath.contracts.errors import InvalidInput
    from towpath.contracts.text import preview
    from towpath.language.loading import load_pipeline, named_pipeline

    project, found = _project(repo), []
    if name:
        text = catalog.pipelines().get(name, b"").decode() or named_pipeline(
            name, project, []
        ).model_dump_json(exclude_defaults=True)
        return show({"name": name, "text": text}, text.rstrip(), as_json)
    files = {name: ("built-in", text) for name, text in catalog.pipelines().items()}
    files |= {name: ("repository", read_file(file)) for name, file in _own_pipelines(repo).items()}
    for name, (source, content) in files.items():
        try:
            description = load_pipeline(name, content, project).description or ""
        except InvalidInput:
            description = f"(invalid; see `towpath validate {name}`)"
        found.append({"name": name, "source": source, "description": preview(description)})
    return show({"pipelines": found}, table([list(one.values()) for one in found]), as_json)


@app.command()
def roles(repo: Folder = Path("."), as_json: options.Json = False) -> None:
    """List the roles that a step or agent:ROLE can name."""
    from towpath.language.roles import roles_for

    found = roles_for(_project(repo))
    rows = [
        [name, role.access or "read", role.artifacts or "read", role.description or ""]
        for name, role in found.items()
    ]
    document = {
        "roles": [{"name": name, **role.model_dump(exclude_none=True)} for name, role in found.items()]
    }
    show(document, table([["ROLE", "SOURCE", "ARTIFACTS", ""], *rows]), as_json)


@app.command()
def schema(
    which: Annotated[str, typer.Argument(metavar="[pipeline|project|chain]")] = "pipeline",
    as_json: options.Json = True,
) -> None:
    """Print a file format's JSON Schema, for editors."""
    from towpath.language.schemas import SCHEMAS, json_schema

    if which not in SCHEMAS:
        raise typer.BadParameter(f"choose {' or '.join(SCHEMAS)}.")
    show(json_schema(which), "", as_json)
