"""Commands that start work."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from towpath.cli import options
from towpath.cli.option_groups import Caps, Marks, with_groups
from towpath.cli.output import show, table

if TYPE_CHECKING:
    from towpath.contracts.requests import StartRequest

app = typer.Typer()


@app.command()
def demo(
    live: Annotated[
        bool, typer.Option("--live", help="Use your own key and model, under a cap of $1.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """See a run fix a bug, survive a kill, and be forked. Needs no key."""
    from towpath.cli.demo import run_demo
    from towpath.cli.demo.live import run_live

    return run_live(as_json) if live else run_demo(as_json)


@app.command()
@with_groups
def learn(
    repo: Annotated[str, typer.Option(help="A path or a git URL.")] = ".",
    deliver: Annotated[
        Literal["manual", "pr"], typer.Option(help="Leave a branch, or open a pull request.")
    ] = "manual",
    id: options.NewId = None,
    max_cost: options.MaxCost = None,
    marks: Marks = Marks(),
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Propose rules for AGENTS.md, from what people told earlier runs."""
    from towpath.cli.follow import launch

    given: dict[str, Any] = {"id": id, "max_cost": options.cost(max_cost), **marks.arguments()}
    launch(lambda client: client.learn(repo=repo, deliver=deliver, **given), detach, as_json)


@app.command()
@with_groups
def run(
    pipeline: Annotated[str, typer.Argument(help="A name, a file, or agent:ROLE.")],
    task: Annotated[str | None, typer.Option(help="What to do. Required, unless there is --pull.")] = None,
    task_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Read the task from a file; - is stdin.")
    ] = None,
    attach: options.Attach = None,
    commit_message: options.CommitMessage = None,
    repo: Annotated[
        list[str] | None, typer.Option(help="A path or a git URL; repeat it for several. [default: .]")
    ] = None,
    scope: Annotated[
        str | None, typer.Option(metavar="DIR", help="The one package that it may change.")
    ] = None,
    deliver: Annotated[
        str, typer.Option(metavar="MODE", help="manual, pr, auto (merge if policy allows) or dry-run.")
    ] = "manual",
    upstream: options.Upstream = False,
    caller: Annotated[
        str | None, typer.Option(metavar="ROLE", help="Your role, for the worker's delivery policy.")
    ] = None,
    follows: Annotated[str | None, typer.Option(metavar="ID", help="Add to this run's pull request.")] = None,
    pull: Annotated[int | None, typer.Option(metavar="NUMBER", help="Start from this pull request.")] = None,
    service: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="One that the task touches.")
    ] = None,
    role: Annotated[list[str] | None, typer.Option(metavar="ROLE=VARIANT", help="Who plays a role.")] = None,
    base: options.Base = None,
    id: options.NewId = None,
    var: options.Variables = None,
    check: options.Checks = None,
    setup: options.Setup = None,
    caps: Caps = Caps(),
    unattended: options.Unattended = False,
    marks: Marks = Marks(),
    detach: options.Detach = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would run, and start nothing.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Run a pipeline on a repository, and wait for it."""
    from towpath.cli.follow import launch
    from towpath.client import arguments

    if task_file is not None:
        if task is not None:
            raise typer.BadParameter("give --task or --task-file, not both.")
        task = _read_task(task_file)
    if task is None and pull is None:
        raise typer.BadParameter("--task is required, or --task-file.")
    task = f"Review pull request {pull}" if task is None else task
    given: dict[str, Any] = {
        "pull": pull,
        "commit_message": commit_message,
        **marks.arguments(),
        "services": list(filter(None, service or [])),
        "roles": options.pairs("--role", role),
        "repo": repo or ".",
        "scope": scope,
        "deliver": deliver,
        "upstream": upstream,
        "caller": caller,
        "follows": follows,
        "task": task,
        "base": base,
        "variables": options.variables(var),
        "checks": check or None,
        "setup": setup or None,
        **caps.arguments(),
        "unattended": unattended,
    }
    # Before the stack is started for nothing.
    request = arguments.start_request(pipeline, **given)
    run_id = arguments.new_run_id(task) if id is None else arguments.run_id(id)
    if dry_run:
        return _dry_run(request, as_json)
    return launch(
        lambda client: client.start(pipeline, id=run_id, attach=attach or (), **given), detach, as_json
    )


def _read_task(file: str) -> str:
    from towpath.client import arguments
    from towpath.contracts import limits
    from towpath.language.document import decode

    content = (
        sys.stdin.buffer.read(limits.FILE_BYTES + 1)
        if file == "-"
        else arguments.read_file(file, "invalid_input")
    )
    return decode(file, content).strip()


def _dry_run(request: "StartRequest", as_json: bool) -> None:
    import asyncio

    from towpath.activities.admission.resolve_request import resolve_request
    from towpath.activities.agent.engines import fit_agents
    from towpath.activities.connections.mcp_sessions import server_of
    from towpath.language.loading import canonical_hash
    from towpath.workers.settings import load_settings

    settings = load_settings()
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    resolved = asyncio.run(resolve_request(settings, request))
    agents = fit_agents(settings, resolved.pipeline, resolved.agents, resolved.budget)
    for name in {wanted.partition("/")[0] for agent in agents.values() for wanted in agent.tools}:
        server_of(settings, name)
    steps = []
    for path, step in resolved.pipeline.walk():
        agent = agents.get(path)
        steps.append(
            {
                "step": path,
                "kind": step.kind,
                "engine": agent and agent.engine,
                "model": agent and agent.model,
                "access": agent and agent.permissions.access,
            }
        )
    document = {
        "pipeline": resolved.pipeline.id,
        "hash": canonical_hash(resolved.pipeline),
        "repo": resolved.members[0].repo,
        "base": resolved.members[0].base,
        "deliver": resolved.mode,
        "setup": resolved.environment.setup,
        "checks": resolved.checks,
        "variables": resolved.variables,
        "budget": resolved.budget,
        "notices": resolved.notices,
        "steps": steps,
    }
    facts = [
        ["pipeline", resolved.pipeline.id],
        ["repository", f"{resolved.members[0].repo} at {resolved.members[0].base[:10]}"],
        ["cost cap", f"{resolved.budget.max_cost} USD"],
    ]
    for name, lines in (
        ("setup", resolved.environment.setup),
        ("check", resolved.checks),
        ("notice", resolved.notices),
    ):
        facts += [[name, line] for line in lines]
    rows = [[str(value or "") for value in step.values()] for step in steps]
    show(
        document,
        f"{table(facts)}\n\n{table(rows, '  ')}\n\nNothing was started, and no key, program or server was tried.",
        as_json,
    )
