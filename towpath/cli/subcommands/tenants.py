"""Commands for tenants, and for what was spent."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from towpath.cli import options
from towpath.cli.output import show, table

if TYPE_CHECKING:
    from towpath.contracts.tenants import Tenant

app = typer.Typer()
tenant_app = typer.Typer(help="Cap a tenant's spend, and its runs at once.", no_args_is_help=True)
app.add_typer(tenant_app, name="tenant")

Name = Annotated[str, typer.Argument(metavar="NAME", help="What its runs give as --tenant.")]


@tenant_app.command("set")
def set_caps(
    name: Name,
    max_cost: Annotated[
        str | None, typer.Option(metavar="USD", help='Its cap on spend, or "unlimited".')
    ] = None,
    per: Annotated[
        Literal["day", "month"] | None, typer.Option(help="The period of that cap, in UTC. A month at first.")
    ] = None,
    max_runs: Annotated[
        str | None, typer.Option(metavar="N", help='Its runs at work at once, or "unlimited".')
    ] = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Change a tenant's caps. What is left out stays as it is."""
    from towpath.cli.connection import reach

    if max_cost is None and per is None and max_runs is None:
        raise typer.BadParameter("give --max-cost, --per or --max-runs.")
    cost, runs = options.cost(max_cost), _runs(max_runs)
    tenant = reach("worker").do(
        lambda client: client.tenants.set(name, max_cost=cost, per=per, max_runs=runs, request_id=request_id)
    )
    show(tenant, _describe(tenant), as_json)


@tenant_app.command("show")
def show_tenant(name: Name, as_json: options.Json = False) -> None:
    """Show a tenant's caps, and how much of them is used."""
    from towpath.cli.connection import reach

    tenant = reach("servers").do(lambda client: client.tenants.get(name))
    show(tenant, _describe(tenant), as_json)


@app.command()
def usage(
    by: Annotated[str, typer.Option(help="tenant, model, pipeline or label:NAME.")] = "tenant",
    since: Annotated[str | None, typer.Option(metavar="TIME", help="From then on, as 30d or a date.")] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Up to then, and not including it.")
    ] = None,
    tenant: options.OfTenant = None,
    as_json: options.Json = False,
) -> None:
    """Total what was spent on models, by runs that `gc` has removed too."""
    from towpath.cli.connection import reach

    start, end = options.moment("--since", since), options.moment("--until", until)
    report = reach("servers").do(lambda client: client.usage(by=by, since=start, until=end, tenant=tenant))
    rows = [[by.upper(), "COST", "CALLS", "INPUT", "CACHE READ", "CACHE WRITE", "OUTPUT", "THE CACHE"]]
    for row in report.rows:
        used = row.usage
        counts = (
            used.model_calls,
            used.input_tokens,
            used.cache_read_tokens,
            used.cache_write_tokens,
            used.output_tokens,
        )
        rows.append(
            [
                "(none)" if row.key is None else row.key,
                used.dollars or "unknown",
                *(f"{one:,}" for one in counts),
                used.of_the_cache,
            ]
        )
    show(report, table(rows) if report.rows else "No model calls.", as_json)


def _runs(given: str | None) -> int | Literal["unlimited"] | None:
    if given is None:
        return None
    try:
        return "unlimited" if given == "unlimited" else int(given)
    except ValueError:
        raise typer.BadParameter('--max-runs takes a whole number, or "unlimited".') from None


def _describe(tenant: "Tenant") -> str:
    from towpath.contracts.money import dollars

    cap = ", with no cap" if tenant.max_cost is None else f", of {dollars(tenant.max_cost)}"
    places = (
        ", with no cap"
        if tenant.max_runs is None
        else f", of {tenant.max_runs} at once; {tenant.queued} queued"
    )
    period = "today" if tenant.per == "day" else "this month"
    return table(
        [
            ["tenant", tenant.name],
            ["spend", f"{dollars(tenant.spent)} {period} (UTC){cap}"],
            ["runs", f"{tenant.running} at work{places}"],
        ]
    )
