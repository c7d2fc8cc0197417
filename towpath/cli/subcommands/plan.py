"""`towpath plan`."""

from typing import TYPE_CHECKING, Annotated

import typer

from towpath.cli import options
from towpath.cli.option_groups import Marks, with_groups
from towpath.cli.output import show

if TYPE_CHECKING:
    from towpath.client import Client
    from towpath.contracts.plans import StoredPlan

plan = typer.Typer(help="Turn a goal into a plan, and run it.", rich_markup_mode=None)
app = typer.Typer()
app.add_typer(plan, name="plan")

PlanId = Annotated[str, typer.Argument(metavar="PLAN", help="A plan's id, which starts with pln-.")]


@plan.command()
@with_groups
def new(
    goal: str,
    repo: Annotated[
        str | None, typer.Option(help="A path or a git URL. The current folder if left out.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="DIR", help="Plan an analysis of these CSV, TSV or Parquet files.")
    ] = None,
    base: options.Base = None,
    note: Annotated[list[str] | None, typer.Option(help="Something the planner should know.")] = None,
    constraint: Annotated[list[str] | None, typer.Option(help="Something the plan must respect.")] = None,
    result: Annotated[list[str] | None, typer.Option(help="A result of earlier work.")] = None,
    parent: Annotated[str | None, typer.Option(metavar="PLAN", help="The plan to revise.")] = None,
    model: str | None = None,
    timeout: Annotated[
        str, typer.Option(metavar="TIME", help="For the planner's work, not for waits.")
    ] = "30m",
    id: options.NewId = None,
    max_cost: options.MaxCost = None,
    marks: Marks = Marks(),
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Have a planner study the subject and store a plan."""
    from towpath.cli.follow import launch

    cost = options.cost(max_cost)
    seconds = options.seconds(timeout) or 0
    launch(
        lambda client: client.plans.new(
            goal,
            repo="." if repo is None and data is None else repo,
            data=data,
            id=id,
            base=base,
            notes=note or (),
            constraints=constraint or (),
            results=result or (),
            parent=parent,
            model=model,
            max_cost=cost,
            **marks.arguments(),
            timeout=seconds,
        ),
        detach,
        as_json,
    )


@plan.command("show")
def show_plan(
    id: PlanId,
    diff: Annotated[bool, typer.Option("--diff", help="What changed since its parent.")] = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Its graph, as Mermaid.")] = False,
    chain: Annotated[bool, typer.Option("--chain", help="Its steps, as a chain file to edit.")] = False,
    as_json: options.Json = False,
) -> None:
    """Print a stored plan."""
    from towpath.cli.connection import reach
    from towpath.contracts.errors import Refused
    from towpath.contracts.planner import rendering

    if [diff, mermaid, chain].count(True) > 1:
        raise typer.BadParameter("choose one of --diff, --mermaid and --chain.")

    async def fetch(client: "Client") -> "tuple[StoredPlan, StoredPlan | None]":
        stored = await client.plans.get(id)
        return stored, await client.plans.get(stored.parent) if diff and stored.parent else None

    stored, parent = reach("servers").do(fetch)
    document = stored.model_dump(mode="json", exclude={"plan"}) | stored.plan.model_dump(mode="json")
    if diff:
        if parent is None:
            raise Refused(f"plan {stored.id} revises no other")
        text = document["diff"] = rendering.difference(parent, stored)
    elif mermaid:
        text = document["mermaid"] = rendering.as_mermaid(stored.plan)
    elif chain:
        text = document["chain"] = rendering.as_chain(stored.plan, stored)
    else:
        revises = f", revising {stored.parent}" if stored.parent else ""
        text = (
            f"{stored.id}, for {stored.location} at "
            f"{stored.snapshot[:10]}{revises}\n\n{rendering.as_text(stored.plan)}"
        )
    show(document, text, as_json)


@plan.command()
@with_groups
def run(
    plan_id: PlanId,
    repo: Annotated[
        str | None, typer.Option(help="The plan's own if left out. A plan about data needs one.")
    ] = None,
    base: options.Base = None,
    template: Annotated[str, typer.Option(help="The pipeline for steps that name none.")] = "fix",
    check: options.Checks = None,
    setup: options.Setup = None,
    concurrency: Annotated[int, typer.Option(help="Steps at once.")] = 4,
    deliver: options.Deliver = "manual",
    id: options.NewId = None,
    max_cost: options.MaxCost = None,
    unattended: options.Unattended = False,
    marks: Marks = Marks(),
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Carry a plan out, and deliver it as one verified branch."""
    from towpath.cli.follow import launch

    cost = options.cost(max_cost)
    launch(
        lambda client: client.plans.run(
            plan_id,
            id=id,
            repo=repo,
            base=base,
            template=template,
            checks=check or None,
            setup=setup or None,
            concurrency=concurrency,
            deliver=deliver,
            max_cost=cost,
            **marks.arguments(),
            unattended=unattended,
        ),
        detach,
        as_json,
    )


@app.command("new")
@with_groups
def new_product(
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="Where the repository is made. It must be empty or absent.")
    ],
    idea: str,
    id: options.NewId = None,
    max_cost: options.MaxCost = None,
    marks: Marks = Marks(),
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """From an idea to a blueprint and, once you approve it, a repository with its first specs."""
    from towpath.cli.follow import launch

    cost = options.cost(max_cost)
    launch(
        lambda client: client.plans.new(idea, new_repo=folder, id=id, max_cost=cost, **marks.arguments()),
        detach,
        as_json,
    )
