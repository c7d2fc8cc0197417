"""Commands that act on a run. Each exits 0 once the run has taken the request."""

import getpass
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from towpath.cli import options
from towpath.cli.output import show, tell

if TYPE_CHECKING:
    from towpath.client import Chain, Client, Run
    from towpath.contracts.state import Acknowledgement, State
    from towpath.workers.stack.control import Need

app = typer.Typer()

Text = Annotated[str, typer.Argument(metavar="TEXT")]
Comment = Annotated[str, typer.Argument(metavar="[TEXT]", help="A comment.")]


def act(
    id: str,
    done: str,
    as_json: bool,
    request: Callable[["Run"], Awaitable["Acknowledgement"]],
    need: "Need" = "worker",
) -> None:
    from towpath.cli.connection import reach
    from towpath.client.run import state_after_a_request

    async def work(client: "Client") -> tuple["Acknowledgement", "State"]:
        run = await client.find(id)
        return await request(run), await state_after_a_request(run)

    taken, state = reach(need).do(work)
    said = f"Nothing more to do; the status of {id} is {state.status}." if taken.repeat else done
    said += "".join(
        f" {wait.step} has {len(wait.approved_by)} of {wait.quorum} approvals."
        for wait in state.waiting
        if wait.approved_by
    )
    onward = f"Next: towpath {'show' if state.ended else 'wait'} {id}"
    show(
        state.model_dump(mode="json") | {"request_id": taken.request_id, "repeat": taken.repeat},
        f"{said} {onward}",
        as_json,
    )


def _decide(
    action: str,
    done: str,
    id: str,
    text: str | list[str],
    wait_id: str | None,
    by: str | None,
    request_id: str | None,
    as_json: bool,
    **more: object,
) -> None:
    if wait_id is None and not sys.stdin.isatty():
        raise typer.BadParameter(
            "--wait-id is required when not at a terminal, so that a script closes only the wait it saw."
        )
    said = [text] if isinstance(text, str) else text

    async def request(run: "Run") -> "Acknowledgement":
        method = getattr(run, action.replace("-", "_"))
        taken: Acknowledgement = await method(
            wait_id or await _only_wait(run, action), *said, by=by or login(), request_id=request_id, **more
        )
        return taken

    act(id, done, as_json, request)


async def _only_wait(run: "Run", action: str) -> str:
    from towpath.contracts.errors import Refused

    state = await run.state()
    waits = [wait for wait in state.waiting if action in wait.actions]
    if len(waits) != 1:
        choices = ", ".join(f"{wait.id} ({wait.attempt})" for wait in waits)
        raise Refused(
            f"choose one with --wait-id: {choices}"
            if waits
            else f"{run.id} is {state.status}, with no wait that takes {action}"
        )
    tell(f"At {waits[0].attempt}, with {waits[0].diffstat}.")
    return waits[0].id


def as_chain(run: "Run") -> "Chain":
    from towpath.client import Chain

    if not isinstance(run, Chain):
        raise typer.BadParameter(f"{run.id} is not a chain.")
    return run


def login() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None


@app.command()
def approve(
    id: options.RunId,
    text: Comment = "",
    wait_id: options.WaitId = None,
    by: options.By = None,
    request_id: options.RequestId = None,
    commit_message: options.CommitMessage = None,
    as_json: options.Json = False,
) -> None:
    """Approve the change that a run waits with."""
    _decide("approve", "Approved.", id, text, wait_id, by, request_id, as_json, commit_message=commit_message)


@app.command("request-changes")
def request_changes(
    id: options.RunId,
    text: Text,
    attach: options.Attach = None,
    wait_id: options.WaitId = None,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Send the work back to its agent, with feedback."""
    _decide("request-changes", "Sent back.", id, text, wait_id, by, request_id, as_json, attach=attach or ())


@app.command()
def reject(
    id: options.RunId,
    text: Comment = "",
    wait_id: options.WaitId = None,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Reject the change that a run waits with."""
    _decide("reject", "Rejected.", id, text, wait_id, by, request_id, as_json)


@app.command()
def answer(
    id: options.RunId,
    text: Text,
    attach: options.Attach = None,
    wait_id: options.WaitId = None,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Answer a question, or choose at a loop's cap."""
    _decide("answer", "Answered.", id, text, wait_id, by, request_id, as_json, attach=attach or ())


@app.command()
def choose(
    id: options.RunId,
    picks: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PICK]...", help="2, 2=VERB, 2=VERB:TEXT, all=VERB, or REPLY:TEXT."),
    ] = None,
    wait_id: options.WaitId = None,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Pick among a choice's items. The others keep their defaults."""
    _decide("choose", "Chosen.", id, picks or [], wait_id, by, request_id, as_json)


@app.command()
def steer(
    id: options.RunId,
    text: Text,
    by: options.By = None,
    request_id: options.RequestId = None,
    as_json: options.Json = False,
) -> None:
    """Tell the running agent something at its next turn."""
    act(
        id,
        "Accepted; an agent gets it at its next turn.",
        as_json,
        lambda run: run.steer(text, by=by or login(), request_id=request_id),
    )
