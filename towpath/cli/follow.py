"""Following a run until it ends or needs a person."""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime

import typer

from towpath.cli import render
from towpath.cli.connection import Cluster, reach
from towpath.cli.output import show, tell, telling_of_delay
from towpath.client import Client, Run
from towpath.client.run import state_after_a_request
from towpath.contracts.error_codes import ways_on
from towpath.contracts.errors import TowpathError
from towpath.contracts.state import State
from towpath.contracts.text import preview

_TIMED_OUT = 4


def launch(start: Callable[[Client], Awaitable[Run]], detach: bool, as_json: bool) -> None:
    async def work(client: Client) -> State:
        return await state_after_a_request(await start(client))

    began = datetime.now(UTC)
    cluster = reach("worker")
    state = cluster.do(work)
    if state.status == "running" and not state.base:
        tell(
            "No worker has admitted the run yet. If none is up, start one with `towpath up` or `towpath worker`."
        )
    is_old = state.started_at is not None and state.started_at < began
    if is_old and state.status in ("failed", "cancelled") and state.kind == "pipeline":
        tell(f"The id {state.id} has been used, so nothing was started: {ways_on(state.id, state.status)}.")
    if detach:
        return show(state, render.describe(state, cluster.link(state.id)), as_json)
    tell("\n".join([f"Run {state.id}; Ctrl-C detaches.", *(f"Notice: {notice}" for notice in state.notices)]))
    return follow(cluster, state.id, None, as_json)


def follow(cluster: Cluster, run_id: str, timeout: float | None, as_json: bool) -> None:
    async def work(client: Client) -> State:
        with telling_of_delay(lambda: client.awaited):
            run = await client.find(run_id)
            state = await state_after_a_request(run)
        if state.status != "running":
            return state
        with contextlib.suppress(TimeoutError), _status_line() as update:
            async with asyncio.timeout(timeout):
                watching = asyncio.create_task(_warn_of_stalls(run))
                try:
                    await _narrate(run, state, update)
                finally:
                    watching.cancel()
        return await run.state()

    try:
        state = cluster.do(work, narrated=True)
    except KeyboardInterrupt:
        tell(f"\nDetached; the run goes on.\n  towpath wait {run_id}\n  towpath cancel {run_id}")
        raise
    show(state, render.describe(state, cluster.link(run_id)), as_json)
    raise typer.Exit(_TIMED_OUT if state.status == "running" else render.EXIT_CODES[state.status])


async def _warn_of_stalls(run: Run) -> None:
    told = None
    while True:
        await asyncio.sleep(5)
        with contextlib.suppress(TowpathError), telling_of_delay(lambda: "Temporal to answer"):
            state = await run.state()
            if state.stall and state.stall.reason != told:
                tell(f"Stalled: {render.stall(state)}")
            told = state.stall and state.stall.reason


def _finished(state: State) -> list[str]:
    spec = "".join(f"{spec.id}/" for spec in state.specs if spec.status == "running")
    attempts = [
        f"{spec}{attempt.id}: {attempt.outcome}  {preview(attempt.summary, 100)}"
        for attempt in state.attempts
        if attempt.outcome
    ]
    return [
        f"{spec.id}: {spec.status}" for spec in state.specs if spec.status in ("succeeded", "failed")
    ] + attempts


async def _narrate(run: Run, first: State, update: Callable[[str], object]) -> None:
    told = set(_finished(first))
    noticed = set(first.notices)
    async for state in run.watch():
        for notice in (notice for notice in state.notices if notice not in noticed):
            tell(f"Notice: {notice}")
        for line in (line for line in _finished(state) if line not in told):
            tell(line)
            told.add(line)
        noticed |= set(state.notices)
        agents = list(map(str, state.progress))
        opened = [attempt.id for attempt in state.attempts if not attempt.outcome][-1:]
        update(f"{'; '.join(agents[:2] or opened) or 'starting'} ({state.usage})")


@contextlib.contextmanager
def _status_line() -> Iterator[Callable[[str], object]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda text: status.update(Text(preview(text, 300), no_wrap=True, overflow="ellipsis"))
