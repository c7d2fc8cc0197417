"""Chains. One is looked at and acted on like a run; what concerns its current spec is passed on to that."""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

from towpath.client import arguments
from towpath.client.run import Run
from towpath.client.transport import Transport, translated
from towpath.contracts import names
from towpath.contracts.chains import ChainFile, ChainRequest, Control, Redo
from towpath.contracts.delivery import DeliveryResult
from towpath.contracts.errors import InvalidInput, NotFound, Refused
from towpath.contracts.money import Budget
from towpath.contracts.reading import LogLine
from towpath.contracts.requests import PipelineFile
from towpath.contracts.run import memos
from towpath.contracts.run.chain_position import ChainPosition, ChainRestart
from towpath.contracts.run.decisions import is_repeat
from towpath.contracts.state import Acknowledgement, Progress, SpecState, State, Tally
from towpath.contracts.temporal import visibility
from towpath.contracts.text import suggest

STOPPING = "it stops after this spec"
_AT_ONCE = 16
_RECENT = 5


class Chains:
    """`Client.chains`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def start(
        self,
        source: str | os.PathLike[str] | ChainFile,
        *,
        repo: str | os.PathLike[str],
        id: str | None = None,
        base: str | None = None,
        checks: Sequence[str] | None = None,
        checkpoints: bool = False,
        max_cost: arguments.Cost = None,
        deliver: Literal["manual", "pr"] = "manual",
        **options: Unpack[arguments.Options],
    ) -> "Chain":
        """Start a chain from a file, from what such a file holds, or from a plan's id."""
        given: dict[str, Any] = {
            "repo": arguments.repo(repo),
            "base": base,
            "checks": checks,
            "checkpoints": checkpoints,
            "deliver": deliver,
            **options,
        }
        with translated():
            if isinstance(source, ChainFile):
                given["file"] = PipelineFile.of("chain.json", source.model_dump_json(exclude_defaults=True))
                source = (source.milestone or "specs").replace("/", " ")
            elif isinstance(source, str) and source.startswith("pln-") and not arguments.names_a_file(source):
                given["plan"] = source
            else:
                given |= _files(Path(source))
            request = ChainRequest(**given, budget=Budget(max_cost=max_cost))
        chain = self.get(arguments.new_run_id(f"chain {Path(source).stem}") if id is None else id)
        await self._transport.admit(
            chain.id,
            request,
            request.arguments(),
            visibility.summary("chain", Path(source).name),
            names.CHAIN_WORKFLOW,
        )
        return chain

    def get(self, id: str) -> "Chain":
        return Chain(self._transport, arguments.run_id(id))


def _files(path: Path) -> dict[str, Any]:
    from towpath.language.chains import load_chain

    chain = load_chain(str(path), arguments.read_file(path))
    if arguments.names_a_file(chain.pipeline):
        pipeline = arguments.pipeline(path.parent / chain.pipeline)
    else:
        pipeline = None
    return {
        "file": arguments.pipeline(path),
        "pipeline": pipeline if isinstance(pipeline, PipelineFile) else None,
    }


class Chain(Run):
    async def set_checkpoints(self, on: bool, *, request_id: str | None = None) -> Acknowledgement:
        with translated():
            return await self._control(Control(request_id=arguments.request_id(request_id), checkpoints=on))

    async def redo(
        self, spec: str, *, task: str | None = None, request_id: str | None = None
    ) -> Acknowledgement:
        """Run a spec again, and those built on it. Earlier specs and the old branches stay."""
        with translated():
            return await self._control(
                Control(request_id=arguments.request_id(request_id), redo=Redo(spec=spec, task=task))
            )

    async def resume(
        self,
        *,
        max_cost: arguments.Cost = None,
        max_tokens: int | None = None,
        max_time: float | str | None = None,
        attempt: str | None = None,
        from_step: str | None = None,
        by: str | None = None,
        request_id: str | None = None,
    ) -> Acknowledgement:
        """Retry the spec that it paused at. `max_cost` is the whole chain's; the rest are the running spec's."""
        more: dict[str, Any] = {"max_tokens": max_tokens, "max_time": max_time, "attempt": attempt}
        if from_step or (any(more.values()) and await self._current() is None):
            raise InvalidInput(
                "that setting is for one run: resume the spec's run by its own id, or redo the spec"
            )
        with translated():
            control = Control(
                request_id=arguments.request_id(request_id),
                resume=True,
                by=by,
                budget=Budget(max_cost=max_cost),
            )
        taken = await self._control(control)
        position = await self._position()
        run = await self._current()
        if run is None:
            return taken
        cap = position.budget.cost_cap
        share: arguments.Cost = "unlimited" if cap is None else max(cap - position.spent_before, 0.0001)
        state = await run.state()
        caps = Budget(max_cost=share if max_cost else None, max_tokens=max_tokens, max_time=max_time)
        if caps.over(state.budget) != state.budget or any("resume" in wait.actions for wait in state.waiting):
            await run.resume(max_cost=caps.max_cost, by=by, request_id=control.request_id, **more)
        return taken

    async def cancel(
        self, *, by: str | None = None, request_id: str | None = None, now: bool = False
    ) -> Acknowledgement:
        """The running spec finishes first, unless `now`."""
        taken = await super().cancel(by=by, request_id=request_id)
        if now and (run := await self._current()):
            await run.cancel(by=by, request_id=taken.request_id)
        return taken

    async def merge(
        self,
        *,
        through: str | None = None,
        into: str | None = None,
        resolve: bool = False,
        dry_run: bool = False,
        commit: str | None = None,
        by: str | None = None,
        request_id: str | None = None,
        commit_message: str | None = None,
    ) -> DeliveryResult:
        """Merge the last delivery, or that of the spec `through`, and with it those that it stands on."""
        position = await self._position()
        done = position.specs[: position.done]
        if through and through not in done:
            raise InvalidInput(f'no spec "{through[:80]}" has succeeded; {suggest(through, done)}')
        for run in reversed(position.runs[: done.index(through) + 1 if through else position.done]):
            if (await Run(self._transport, run).state()).deliveries:
                return await Run(self._transport, run)._deliver(
                    "merge",
                    request_id,
                    into=into,
                    by=by,
                    resolve=resolve,
                    dry_run=dry_run,
                    commit_message=commit_message,
                    commit=commit,
                    whole_stack=True,
                )
        raise Refused(f"chain {self.id} has delivered nothing", "no_delivery")

    async def logs(
        self, *, after: int = 0, follow: bool = False, tail: int | None = None
    ) -> AsyncIterator[LogLine]:
        while True:
            more = follow and (await self._state()).status == "running"
            position = await self._position()
            begun = list(zip(position.specs, position.runs, strict=False))
            for spec, run in begun[-1:] if tail else begun:
                async for line in Run(self._transport, run).logs(after=after, tail=tail):
                    after = line.cursor
                    yield line.but(attempt=f"{spec}/{line.attempt}".rstrip("/"))
            tail = None
            if not more:
                return
            await asyncio.sleep(1)

    async def diff(self, wait_id: str | None = None) -> str:
        """That of the latest spec."""
        runs = (await self._position()).runs
        return await Run(self._transport, runs[-1]).diff(wait_id) if runs else ""

    async def _position(self) -> ChainPosition:
        return await self._transport.chain_position(self.id)

    async def _current(self) -> Run | None:
        position = await self._position()
        if position.done < len(position.runs):
            description = await self._transport.describe(position.runs[position.done])
        else:
            description = None
        if description and description.live:
            return Run(self._transport, description.id)
        return None

    async def _state(self) -> State:
        state = await self._transport.state(self.id)
        state = state.but(specs=[await self._as_it_stands(spec) for spec in state.specs])
        running = next((spec.run_id for spec in state.specs if spec.status == "running"), None)
        if (
            state.status != "running"
            or running is None
            or not (description := await self._transport.describe(running))
        ):
            return state
        inner = description.state
        if inner.waiting:
            inner = await self._transport.unabridged(inner)
            state = await self._transport.unabridged(state)
        waits = [
            wait.but(reason="provider_limit") if wait.kind == "provider" else wait for wait in inner.waiting
        ]
        own = await self._transport.describe(self.id)
        stopping = [Progress(attempt="cancel", turn=0, doing=STOPPING)] if own and own.cancelling else []
        position = memos.chain_position(own.memo) if own else None
        # The chain hears what a spec has cost only when that stops.
        is_uncounted = position is not None and (position.usage.cost_usd or 0) <= position.spent_before
        return state.but(
            status="waiting" if waits else "running",
            waiting=waits,
            usage=state.usage + inner.usage if is_uncounted else state.usage,
            progress=[*stopping, *inner.progress],
            attempts=inner.attempts,
            moved_at=inner.moved_at,
        )

    async def _as_it_stands(self, spec: SpecState) -> SpecState:
        """A failed spec's run may have been resumed by its own id."""
        if spec.status != "failed" or not spec.run_id:
            return spec
        status = (await self._transport.state(spec.run_id)).status
        return spec.but(status="running" if status == "waiting" else status)

    async def _completed(self, state: State) -> State:
        """Progress is derived from the specs' own runs, each time."""
        slots = asyncio.Semaphore(_AT_ONCE)

        async def look(run: str) -> State:
            async with slots:
                return await Run(self._transport, run).state()

        done = await asyncio.gather(
            *(look(spec.run_id) for spec in state.specs if spec.run_id and spec.status == "succeeded")
        )
        decided = [{delivery.state for delivery in run.deliveries} for run in done]
        counts = Counter(spec.status for spec in state.specs)
        tally = Tally(
            total=len(state.specs),
            done=sum(states <= {"merged"} for states in decided),
            on_review=sum(bool(states & {"on_review", "pr_open"}) for states in decided),
            in_progress=counts["running"],
            to_do=counts["pending"],
            failed=counts["failed"] + sum(bool(states & {"discarded", "pr_closed"}) for states in decided),
        )
        specs = {spec.run_id: spec.id for spec in state.specs}
        gone = [specs[run.id] for run, states in zip(done, decided, strict=True) if "discarded" in states]
        notices = [
            f"{spec} was discarded; `towpath chain redo {self.id} {spec}` builds it again"
            for spec in gone[:1]
        ]
        deliveries = [delivery for run in done for delivery in run.deliveries]
        merging = [one for run in done for one in run.progress]
        return state.but(
            deliveries=deliveries,
            tally=tally,
            progress=state.progress + merging,
            notices=state.notices + notices,
        )

    async def _update(self, name: str, request: Any) -> Acknowledgement | None:
        if name == names.CONTROL_UPDATE:
            return await super()._update(name, request)
        # A repeat may come after the spec that took the request has ended.
        for earlier in reversed((await self._position()).runs[-_RECENT:]):
            with contextlib.suppress(NotFound):
                if is_repeat((await self._transport.read_stored(earlier)).requests, request):
                    return Acknowledgement(run=self.id, request_id=request.request_id, repeat=True)
        run = await self._current()
        if run is None or (taken := await run._update(name, request)) is None:
            raise Refused(f"no spec of chain {self.id} is running")
        return taken

    async def _control(self, control: Control) -> Acknowledgement:
        while not (taken := await self._update(names.CONTROL_UPDATE, control)):
            position = await self._position()
            description = await self._transport.describe(self.id)
            if is_repeat(position.requests, control) or (
                position.done == len(position.specs) and not control.redo
            ):
                return Acknowledgement(run=self.id, request_id=control.request_id, repeat=True)
            if not (control.resume or control.redo):
                raise Refused(f"chain {self.id} has ended", "run_ended")
            if control.redo:
                position.check_redo(control.redo.spec)
            taken = await self._transport.reopen(
                position.state(),
                ChainRestart(position=position, control=control),
                description.memo if description else memos.chain_memo(position),
                control.request_id,
            )
            if taken:
                break
        return taken
