"""What the page's forms do. Each is one call of the SDK, under the viewer's name."""

import math
import re
from dataclasses import dataclass
from typing import get_args
from urllib.parse import parse_qsl

from pydantic import TypeAdapter
from starlette.responses import JSONResponse, RedirectResponse, Response

from towpath.client import Chain, Run
from towpath.client.transport import translated
from towpath.contracts import limits
from towpath.contracts.base import Model, digest
from towpath.contracts.choices import Pick
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.requests import Action
from towpath.contracts.state import State, Wait
from towpath.contracts.text import preview
from towpath.http_server import body_of
from towpath.web.visit import Visit

LARGEST_FORM = 1 * limits.MIB


class LineComment(Model):
    path: str
    line: int
    removed: bool = False
    """Whether the line is one of the old file's."""
    code: str = ""
    outdated: bool = False
    """The files have changed since, and no longer have that line."""
    text: str

    def __str__(self) -> str:
        which = "the removed line" if self.removed else "the line"
        if self.outdated:
            return f"{self.path}, on `{preview(self.code)}`, which has changed since:\n{self.text.strip()}"
        return f"{self.path}:{self.line}, on {which} `{preview(self.code)}`:\n{self.text.strip()}"


_COMMENTS = TypeAdapter(list[LineComment])


class Form:
    def __init__(self, body: bytes) -> None:
        # A browser sends every line break as CR LF.
        pairs = parse_qsl(body.decode(errors="replace"))
        self._fields = {name: value.replace("\r\n", "\n") for name, value in pairs}

    def __getitem__(self, name: str) -> str:
        return self._fields.get(name, "")

    @property
    def words(self) -> str:
        """What the person wrote, and then each of their comments with its place."""
        with translated():
            comments = _COMMENTS.validate_json(self["comments"] or "[]")
        parts = [self["text"].strip(), *(str(comment) for comment in comments if comment.text.strip())]
        return "\n\n".join(filter(None, parts))

    @property
    def needed_words(self) -> str:
        if not self.words:
            raise InvalidInput("Write what the agent should do first.")
        return self.words

    def amount(self, name: str) -> float | None:
        typed = self[name].strip().removeprefix("$")
        if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", typed):
            typed = typed.replace(",", "")
        try:
            number = float(typed) if typed else None
        except ValueError:
            number = math.nan
        if number is not None and not (math.isfinite(number) and (number > 0 or name == "turn")):
            raise InvalidInput(f'"{preview(self[name], 40)}" is no number above 0; write such as 2.5')
        return number


@dataclass
class Done:
    message: str
    run: str | None = None
    """The run to show next, if it is a new one."""


def with_remedy(visit: Visit, message: str) -> dict[str, object]:
    """Where a refusal names an option of the command line, give a button that sends the form again with it."""
    said, found, _ = message.partition("; --resolve ")
    if found:
        return {
            "message": said,
            "remedy": {"label": "Have an agent resolve it", "fields": {"resolve": "yes"}},
        }
    said, found, commit = message.partition("; to take it as it is, give --commit ")
    if found:
        diff = visit.url("runs", visit.request.path_params["id"], "diff", branch=commit)
        return {
            "message": f"{said}. This is the branch as it now stands:",
            "remedy": {"label": "Go on with those commits too", "fields": {"commit": commit}, "diff": diff},
        }
    return {"message": message.partition("; say who does, with --by")[0]}


def wants_json(visit: Visit) -> bool:
    return visit.request.headers.get("accept") == "application/json"


async def act(visit: Visit) -> Response:
    run, state = await visit.open_run()
    form = Form(await body_of(visit.request, LARGEST_FORM))
    # Each option of a question, and each reply to a choice, is a button of its own.
    action = "answer" if form["option"] else "choose" if form["reply"] else form["do"]
    if not form["nonce"]:
        raise InvalidInput("the form has no nonce")
    request_id = digest(
        form["nonce"], action, visit.viewer.name, form["at"], form["turn"], form["commit"], form["resolve"]
    )
    if action in get_args(Action):
        done = await _close_wait(run, state, action, form, visit.viewer.name, request_id)
    else:
        done = await _act_on_run(run, action, form, visit.viewer.name, request_id)
    location = visit.url("runs", done.run or run.id)
    if wants_json(visit):
        return JSONResponse({"location": location, "message": done.message})
    return RedirectResponse(location, 303)


async def _close_wait(run: Run, state: State, action: str, form: Form, by: str, request_id: str) -> Done:
    """The run itself refuses a decision whose wait is no longer open."""
    wait_id = form["wait"]
    wait = next((wait for wait in state.waiting if wait.id == wait_id), None)
    match action:
        case "approve":
            edited = wait and form["commit_message"].strip() not in ("", wait.commit_message.strip())
            message = form["commit_message"] if edited else None
            await run.approve(wait_id, form.words, by=by, request_id=request_id, commit_message=message)
            return Done("Approved.")
        case "request-changes":
            await run.request_changes(wait_id, form.needed_words, by=by, request_id=request_id)
            return Done("Sent back with your comments.")
        case "reject":
            await run.reject(wait_id, form.words, by=by, request_id=request_id)
            return Done("Rejected.")
        case "answer":
            # By its number, because an option's own text may not survive a form.
            options = {str(number): text for number, text in enumerate(wait.options if wait else [], 1)}
            answer = "\n\n".join(filter(None, [options.get(form["option"]), form.words]))
            await run.answer(wait_id, answer, by=by, request_id=request_id)
            return Done("Answered.")
        case "choose":
            await run.choose(wait_id, *_picks(wait, form), by=by, request_id=request_id)
            return Done("Chosen.")
    # A resume names no wait in the SDK, so that is looked at here.
    if wait is None and (wait_id or state.status != "failed"):
        raise Refused(f"it is {state.status}", "stale_wait")
    tokens, minutes = form.amount("max_tokens"), form.amount("max_minutes")
    await run.resume(
        max_cost=form.amount("max_cost"),
        max_tokens=None if tokens is None else int(tokens),
        max_time=None if minutes is None else minutes * 60,
        attempt=wait.attempt if wait and wait.kind == "interrupted" else None,
        by=by,
        request_id=request_id,
    )
    return Done("Resumed.")


def _picks(wait: Wait | None, form: Form) -> list[Pick]:
    with translated():
        if form["reply"]:
            return [Pick(verb=form["reply"], text=form["text"])]
        picks = []
        for item in wait.choice.items if wait and wait.choice else []:
            verb = form[f"verb-{item.id}"]
            if verb or form["only"] == item.id:
                picks.append(Pick(item=item.id, verb=verb, text=form[f"text-{item.id}"]))
    if not picks and wait and wait.choice and any(item.default for item in wait.choice.items):
        raise InvalidInput("pick at least one; with none, the run would take the suggested ones")
    return picks


async def _act_on_run(run: Run, action: str, form: Form, by: str, request_id: str) -> Done:
    seen = form["commit"] or None
    match action:
        case "steer":
            await run.steer(form.needed_words, by=by, request_id=request_id)
            return Done("The agent reads your message at its next turn.")
        case "cancel":
            await run.cancel(by=by, request_id=request_id)
            return Done("Cancelling.")
        case "stop-now" if isinstance(run, Chain):
            await run.cancel(by=by, request_id=request_id, now=True)
            return Done("Stopping.")
        case "continue":
            return Done(
                "Continued.", (await run.continue_(form.needed_words, by=by, request_id=request_id)).id
            )
        case "repeat":
            turn = form.amount("turn")
            fork = await run.fork(
                at=form["at"],
                turn=None if turn is None else int(turn),
                message=form.words,
                start=True,
                request_id=request_id,
            )
            return Done(f"This is a fork of {run.id}.", fork.id)
        case "merge":
            result = await run.merge(commit=seen, resolve=bool(form["resolve"]), by=by, request_id=request_id)
        case "pull-request":
            result = await run.pull_request(commit=seen, by=by, request_id=request_id)
        case "discard":
            result = await run.discard(commit=seen, by=by, request_id=request_id)
        case _:
            raise InvalidInput(f'there is no action "{preview(action)}"')
    return Done(" ".join([result.summary or "Done.", *result.warnings]))
