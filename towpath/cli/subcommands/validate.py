"""Commands for writing pipelines and setting up a repository. None needs the stack."""

from pathlib import Path
from typing import Annotated

import typer

from towpath.cli import options
from towpath.cli.output import show

app = typer.Typer()


@app.command()
def init(
    repo: Annotated[Path, typer.Option(help="The checkout.")] = Path("."),
    force: Annotated[bool, typer.Option("--force", help="Replace an existing towpath.yaml.")] = False,
    analyse: Annotated[
        bool, typer.Option("--analyse", help="Have a model draft what is not detected. It costs.")
    ] = False,
    analysis: Annotated[
        str | None, typer.Option(metavar="ID", help="Use the draft of this analyst's run.")
    ] = None,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run the project's commands in this container image.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only try the towpath.yaml that is there.")] = False,
    as_json: options.Json = False,
) -> None:
    """Detect a repository's setup and checks, try them, and write towpath.yaml."""
    from towpath.cli.init.check_project import check_project
    from towpath.cli.init.write_project import initialize
    from towpath.contracts.errors import InvalidInput

    if check and (force or image or analyse or analysis):
        raise InvalidInput("--check writes nothing, so it goes with none of --force, --image and an analysis")
    if check:
        raise typer.Exit(check_project(repo, as_json))
    raise typer.Exit(initialize(repo, force, analyse, analysis, image, as_json))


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
    from towpath.cli.checkout import pipeline_in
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
            pipeline_in(name, names_a_file(name), folder)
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
        pipeline = pipeline_in(file, is_file, folder)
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
    digest = loading.canonical_hash(pipeline)
    drawing = graph.mermaid(pipeline) if mermaid else None
    document = {"valid": True, "problems": [], "id": pipeline.id, "hash": digest} | (
        {"mermaid": drawing} if drawing else {}
    )
    return show(document, f"{drawing}\n  %% {digest}" if drawing else f"{file} is valid: {digest}", as_json)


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
