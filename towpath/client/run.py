"""Acting on one run."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

from pydantic import JsonValue

from towpath.client import arguments, cancelling, deliveries, linked_runs, updates
from towpath.client.attachments import Attach, upload
from towpath.client.run_view import RunView
from towpath.client.transport import translated
from towpath.contracts import names
from towpath.contracts.chains import Control
from towpath.contracts.choices import Pick
from towpath.contracts.delivery import DeliveryRequest, DeliveryResult
from towpath.contracts.errors import (
    Refused,
    Unavailable,
)
from towpath.contracts.money import Budget
from towpath.contracts.requests import Action, Decision, ResumeRequest, SteerRequest
from towpath.contracts.run.decisions import PersonRequest
from towpath.contracts.state import Acknowledgement, State
from towpath.contracts.text import listing


class Run(RunView):
    """Every act takes a `request_id`: a repeat is harmless, and a changed repeat raises `Conflict`."""

    async def choose(
        self, wait_id: str, *picks: Pick | str, by: str | None = None, request_id: str | None = None
    ) -> Acknowledgement:
        """Text is read as `Pick.parse` does. Items that get no pick keep their defaults."""
        with translated():
            made = [Pick.parse(one) if isinstance(one, str) else one for one in picks]
        return await self._decide("choose", wait_id, "", by, request_id, made)

    async def approve(
        self,
        wait_id: str,
        text: str = "",
        *,
        by: str | None = None,
        request_id: str | None = None,
        commit_message: str | None = None,
    ) -> Acknowledgement:
        return await self._decide("approve", wait_id, text, by, request_id, commit_message=commit_message)

    async def request_changes(
        self,
        wait_id: str,
        text: str,
        *,
        by: str | None = None,
        request_id: str | None = None,
        attach: Attach = (),
    ) -> Acknowledgement:
        return await self._decide("request-changes", wait_id, text, by, request_id, attach=attach)

    async def reject(
        self, wait_id: str, text: str = "", *, by: str | None = None, request_id: str | None = None
    ) -> Acknowledgement:
        return await self._decide("reject", wait_id, text, by, request_id)

    async def answer(
        self,
        wait_id: str,
        text: str,
        *,
        by: str | None = None,
        request_id: str | None = None,
        attach: Attach = (),
    ) -> Acknowledgement:
        return await self._decide("answer", wait_id, text, by, request_id, attach=attach)

    async def steer(
        self, text: str, *, by: str | None = None, request_id: str | None = None
    ) -> Acknowledgement:
        """Send the agent a message, which it reads at its next turn. `State.steering` shows whether it has."""
        with translated():
            request = SteerRequest(request_id=arguments.request_id(request_id), text=text, by=by)
        return await self._send(request)

    async def cancel(self, *, by: str | None = None, request_id: str | None = None) -> Acknowledgement:
        """Cancel the run. This is accepted with no worker up, and a run that has ended stays as it is."""
        return await cancelling.cancel(self._transport, self.id, arguments.request_id(request_id), by)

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
        """Go on with a run that failed, is paused, or waits for its budget, its provider or its operator."""
        with translated():
            budget = Budget(max_cost=max_cost, max_tokens=max_tokens, max_time=max_time)
            request = ResumeRequest(
                request_id=arguments.request_id(request_id),
                budget=budget,
                attempt=attempt,
                from_step=from_step,
                by=by,
            )
        return await self._resume(request)

    async def fork(
        self,
        *,
        at: str = "",
        turn: int | None = None,
        message: str = "",
        variables: Mapping[str, JsonValue] | None = None,
        model: str | None = None,
        max_cost: arguments.Cost = None,
        start: bool = False,
        reload: bool = False,
        checks: Sequence[str] | None = None,
        setup: Sequence[str] | None = None,
        take_over: bool = False,
        best_of: int | None = None,
        judge: Literal["model", "person"] = "model",
        request_id: str | None = None,
        **options: Unpack[arguments.Options],
    ) -> "Run":
        """A new run with the files and conversation of that moment, or of the present. It is paused unless `start`.

        It has this run's labels, priority and tenant, unless given others. `reload` takes today's project and
        pipeline files, and `take_over` delivers to this run's pull request. With `best_of`, so many rivals go on
        from that moment, and `judge` keeps one.
        """
        given: dict[str, Any] = {
            "at": at,
            "turn": turn,
            "message": message,
            "variables": variables or {},
            "model": model,
        }
        given |= {"start": start, "reload": reload, "checks": checks, "setup": setup, "take_over": take_over}
        given |= {"best_of": best_of, "judge": judge}
        child = await linked_runs.fork(self._transport, self.id, request_id, max_cost, given | options)
        return Run(self._transport, child)

    async def continue_(
        self,
        text: str,
        *,
        by: str | None = None,
        commit_message: str | None = None,
        max_cost: arguments.Cost = None,
        request_id: str | None = None,
        **options: Unpack[arguments.Options],
    ) -> "Run":
        """Ask an ended run for more. The new run has its conversation, and adds one commit to its branch."""
        given: dict[str, Any] = {"follow_up": text, "by": by, "commit_message": commit_message, "start": True}
        child = await linked_runs.fork(self._transport, self.id, request_id, max_cost, given | options)
        return Run(self._transport, child)

    async def rerun(
        self,
        *,
        live: bool = False,
        effects: bool = False,
        max_cost: arguments.Cost = None,
        request_id: str | None = None,
        **options: Unpack[arguments.Options],
    ) -> "Run":
        """Play the recorded replies through today's tools and checks, as a new run. See `State.divergence`.

        With `live`, the model takes over where it first differs. With `effects`, it acts outside again.
        """
        given: dict[str, Any] = {"rerun": {"live": live, "effects": effects}, "start": True}
        child = await linked_runs.fork(self._transport, self.id, request_id, max_cost, given | options)
        return Run(self._transport, child)

    async def retry(
        self,
        *,
        base: str | None = None,
        max_cost: arguments.Cost = None,
        request_id: str | None = None,
        **options: Unpack[arguments.Options],
    ) -> "Run":
        """Start the same request again, on today's base and with today's project and pipeline files."""
        child = await linked_runs.retry(self._transport, self.id, request_id, base, max_cost, dict(options))
        return Run(self._transport, child)

    async def checkout(
        self, folder: str | os.PathLike[str], *, at: str = "", turn: int | None = None
    ) -> Path:
        """Make a git checkout of the run's present files, or of those after an attempt or one of its turns."""
        from towpath.client import local_checkout

        return await local_checkout.check_out(self._transport, self.id, folder, at, turn)

    async def adopt(
        self, folder: str | os.PathLike[str], *, by: str | None = None, request_id: str | None = None
    ) -> Acknowledgement:
        """Hand the edits in a `checkout` to a waiting or failed run, which then checks its files again."""
        from towpath.client import local_checkout

        return await local_checkout.adopt(self.id, folder, by, arguments.request_id(request_id), self._resume)

    async def merge(
        self,
        *,
        into: str | None = None,
        resolve: bool = False,
        dry_run: bool = False,
        commit: str | None = None,
        by: str | None = None,
        request_id: str | None = None,
        commit_message: str | None = None,
    ) -> DeliveryResult:
        """Merge its deliveries, after checking again if the base has moved. `commit` is the one that you saw."""
        return await self._deliver(
            "merge",
            request_id,
            into=into,
            by=by,
            resolve=resolve,
            dry_run=dry_run,
            commit_message=commit_message,
            commit=commit,
        )

    async def pull_request(
        self,
        *,
        into: str | None = None,
        commit: str | None = None,
        by: str | None = None,
        request_id: str | None = None,
        commit_message: str | None = None,
        draft: bool = False,
        reviewers: Sequence[str] = (),
        labels: Sequence[str] = (),
        upstream: bool = False,
    ) -> DeliveryResult:
        """Push its deliveries and open their pull requests. The last four add to the project's `pull_request`."""
        pull = {"draft": draft, "reviewers": reviewers, "labels": labels, "upstream": upstream}
        return await self._deliver(
            "pr",
            request_id,
            into=into,
            by=by,
            commit=commit,
            commit_message=commit_message,
            pull=pull if any(pull.values()) else None,
        )

    async def update_pull_request(
        self, *, resolve: bool = False, by: str | None = None, request_id: str | None = None
    ) -> DeliveryResult:
        """Merge its target into its open pull request, once the run's checks pass on the result."""
        return await self._deliver("update", request_id, resolve=resolve, by=by)

    async def discard(
        self, *, commit: str | None = None, by: str | None = None, request_id: str | None = None
    ) -> DeliveryResult:
        return await self._deliver("discard", request_id, commit=commit, by=by)

    async def _deliver(self, action: str, request_id: str | None, **options: Any) -> DeliveryResult:
        state = await self.state()
        if state.kind == "chain":
            runs = listing(spec.run_id for spec in state.specs if spec.run_id)
            raise Refused(f"of a chain, that is decided for each spec's run: {runs}", "no_delivery")
        if not state.deliveries:
            raise Refused(f"run {self.id} has delivered nothing; its status is {state.status}", "no_delivery")
        with translated():
            request = DeliveryRequest.model_validate(
                {"run": self.id, "action": action, "request_id": arguments.request_id(request_id), **options}
            )
        return await deliveries.decide(self._transport, request, state.deliveries)

    async def _decide(
        self,
        action: Action,
        wait_id: str,
        text: str,
        by: str | None,
        request_id: str | None,
        picks: Sequence[Pick] = (),
        commit_message: str | None = None,
        attach: Attach = (),
    ) -> Acknowledgement:
        with translated():
            decision = Decision(
                request_id=arguments.request_id(request_id),
                wait_id=wait_id,
                action=action,
                text=text,
                by=by,
                picks=list(picks),
                attachments=await upload(self._transport, self.id, attach),
                commit_message=commit_message,
            )
        return await self._send(decision)

    async def _send(self, request: Decision | SteerRequest) -> Acknowledgement:
        name = names.DECIDE_UPDATE if isinstance(request, Decision) else names.STEER_UPDATE
        return await self._update(name, request) or await updates.after_the_end(
            self._transport, self.id, request
        )

    async def _update(self, name: str, request: PersonRequest | Control) -> Acknowledgement | None:
        return await updates.send_update(self._transport, self.id, name, request)

    async def _resume(self, request: ResumeRequest) -> Acknowledgement:
        while True:
            description = await self._transport.describe(self.id)
            if description and description.live:
                done = await self._update(names.RESUME_UPDATE, request)
            else:
                done = await updates.restart(self._transport, self.id, description, request)
            if done:
                return done
            await asyncio.sleep(0.1)


async def state_after_a_request(run: Run) -> State:
    """A request that was taken must not seem to have failed because the database is down. Temporal's word will do."""
    try:
        return await run.state()
    except Unavailable:
        description = await run._transport.describe(run.id)
        if description is None:
            raise
        return description.state
