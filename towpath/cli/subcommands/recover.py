"""`fork`; and `cancel` and `resume`, of one run or of all that selectors find."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from towpath.cli import options
from towpath.cli.option_groups import Caps, Marks, Selection, with_groups
from towpath.cli.output import say, show
from towpath.cli.subcommands.decide import act, as_chain, login

if TYPE_CHECKING:
    from towpath.client import Client
    from towpath.contracts.state import State

app = typer.Typer()


def _selected(id: str | None, selector: dict[str, Any], *for_one: object) -> dict[str, Any]:
    if (id is None) != any(selector.values()):
        raise typer.BadParameter(
            "give a run's id, or else select with --status, --error-code, --label, --since or --tenant."
        )
    if id is None and any(for_one):
        raise typer.BadParameter(
            "with selectors, the only other settings are --max-cost, --rate and --request-id."
        )
    return selector


def _bulk(verb: str, selector: dict[str, Any], yes: bool, as_json: bool, **given: Any) -> None:
    from towpath.cli.connection import reach
    from towpath.client import selection

    why_not = selection.why_not_resumed if verb == "resume" else selection.why_not_cancelled
    results: list[dict[str, str]] = []

    def note(run: str, result: str, detail: str) -> None:
        results.append({"run": run, "result": result, "detail": detail})
        if not as_json:
            say(f"{run}: {result}: {detail}".removesuffix(": "))

    async def work(client: "Client") -> None:
        chosen = []
        for state in await client.list(**selector, limit=None):
            reason = why_not(state)
            if reason:
                note(state.id, "skipped", reason)
            elif yes:
                chosen.append(state.id)
            else:
                note(state.id, f"would {verb}", state.error.code if state.error else state.status)
        async for swept in getattr(client, f"{verb}_many")(chosen, **given):
            note(swept.run, swept.result, swept.detail)

    reach("worker" if yes and verb == "resume" else "servers").do(work, narrated=yes and not as_json)
    if not results:
        closing = "No run matches."
    elif yes:
        closing = ""
    else:
        closing = "This is a preview; add --yes to do it."
    show({"preview": not yes, "results": results}, closing, as_json)
    raise typer.Exit(any(one["result"] in ("refused", "unconfirmed") for one in results))


@app.command()
@with_groups
def cancel(
    id: options.OneOrMany = None,
    now: Annotated[bool, typer.Option("--now", help="Of a chain, also stop the running spec.")] = False,
    selection: Selection = Selection(),
    rate: options.Rate = 2,
    yes: options.Yes = False,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Stop a run. Its work can still be diffed and forked."""
    selector = _selected(id, selection.arguments(), now)
    if id is None:
        return _bulk("cancel", selector, yes, as_json, rate=rate, by=by or login(), request_id=request_id)
    return act(
        id,
        "Cancelling.",
        as_json,
        lambda run: (
            as_chain(run).cancel(by=by or login(), request_id=request_id, now=True)
            if now
            else run.cancel(by=by or login(), request_id=request_id)
        ),
        "servers",
    )


@app.command()
@with_groups
def resume(
    id: options.OneOrMany = None,
    caps: Caps = Caps(),
    from_step: Annotated[
        str | None,
        typer.Option("--from", metavar="STEP", help="Redo this step of a failed run, and what follows."),
    ] = None,
    attempt: Annotated[str | None, typer.Option(help="Run this attempt's interrupted command again.")] = None,
    selection: Selection = Selection(),
    rate: options.Rate = 2,
    yes: options.Yes = False,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Go on with a run that failed, is paused, or hit its budget."""
    given = caps.arguments()
    selector = _selected(id, selection.arguments(), caps.max_tokens, caps.max_time, from_step, attempt)
    if id is None:
        return _bulk(
            "resume",
            selector,
            yes,
            as_json,
            rate=rate,
            max_cost=given["max_cost"],
            by=by or login(),
            request_id=request_id,
        )
    return act(
        id,
        "Resumed.",
        as_json,
        lambda run: run.resume(
            attempt=attempt, from_step=from_step, by=by or login(), request_id=request_id, **given
        ),
    )


@app.command()
@with_groups
def fork(
    id: options.RunId,
    at: Annotated[
        str,
        typer.Option(
            metavar="STEP[@VISIT]|ATTEMPT",
            help="The attempt to go back to. Where the run stands, if left out.",
        ),
    ] = "",
    turn: Annotated[int | None, typer.Option(metavar="N", help="Keep its first N turns.")] = None,
    message: Annotated[str, typer.Option(help="More instructions for the agent.")] = "",
    reload: Annotated[bool, typer.Option("--reload", help="Take today's towpath.yaml and pipeline.")] = False,
    check: options.Checks = None,
    setup: options.Setup = None,
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Deliver to the source's pull request.")
    ] = False,
    best_of: Annotated[
        int | None, typer.Option(metavar="N", help="Have N rivals go on from there, and keep the best.")
    ] = None,
    judge: Annotated[
        Literal["model", "person"], typer.Option(help="Who chooses among the rivals.")
    ] = "model",
    var: options.Variables = None,
    model: Annotated[str | None, typer.Option(help="Another model for that step.")] = None,
    max_cost: options.MaxCost = None,
    marks: Marks = Marks(),
    start: Annotated[bool, typer.Option("--start", help="Start at once, not paused.")] = False,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Branch a new run off any turn, with that moment's files and conversation."""
    from towpath.cli import render
    from towpath.cli.connection import reach

    variables = options.variables(var)
    cost = options.cost(max_cost)

    async def work(client: "Client") -> "State":
        child = await (await client.find(id)).fork(
            at=at,
            turn=turn,
            message=message,
            variables=variables,
            model=model,
            max_cost=cost,
            start=start,
            reload=reload,
            checks=check or None,
            setup=setup or None,
            take_over=take_over,
            best_of=best_of,
            judge=judge,
            request_id=request_id,
            **marks.arguments(),
        )
        return await child.state()

    cluster = reach("worker")
    state = cluster.do(work)
    show(state, render.describe(state, cluster.link(state.id)), as_json)
