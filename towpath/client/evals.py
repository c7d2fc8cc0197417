"""Evaluations: which pipeline is worth its cost on a repository."""

import asyncio
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from temporalio.client import WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from towpath.client import arguments
from towpath.client.cluster import LIVE, unless_missing
from towpath.client.transport import Transport, translated
from towpath.contracts import names
from towpath.contracts.errors import Conflict, InvalidInput, NotFound
from towpath.contracts.evals import (
    MEMO,
    Entrant,
    EvalInput,
    EvalReport,
    EvalRequest,
    MadeSuite,
    Suite,
    SuiteRequest,
    report_of,
)
from towpath.contracts.requests import conflict_between
from towpath.contracts.run import memos
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT

_PAUSE = 0.5


class Evals:
    """`Client.evals`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def init(
        self,
        repo: str | os.PathLike[str],
        *,
        size: int = 20,
        base: str | None = None,
        checks: Sequence[str] | None = None,
        setup: Sequence[str] | None = None,
    ) -> MadeSuite:
        """Find the latest commits whose tests fail on the parent and pass on the commit. No model is called."""
        given = {"repo": arguments.repo(repo), "size": size, "base": base, "checks": checks, "setup": setup}
        with translated():
            request = SuiteRequest.model_validate(given)
        return await self._transport.execute(
            names.SUITE_WORKFLOW,
            request,
            f"/suite/{uuid.uuid4().hex}",
            MadeSuite,
            "the checks to be tried on each commit and its parent",
            self._transport.task_queue,
        )

    async def start(
        self,
        suite: str | os.PathLike[str] | Suite,
        *,
        pipelines: Sequence[str | os.PathLike[str]] = ("baseline", "fix"),
        models: Sequence[str] = (),
        id: str | None = None,
        max_cost: arguments.Cost = None,
        max_run_cost: float | None = None,
        concurrency: int = 2,
        **options: Unpack[arguments.Options],
    ) -> str:
        """Run each pipeline, with each model, on each task. Gives the evaluation's id."""
        id = arguments.new_run_id("eval") if id is None else arguments.run_id(id)
        if not names.is_chain_id(id):
            raise InvalidInput("an evaluation's id takes at most 120 characters")
        given: dict[str, Any] = {"max_run_cost": max_run_cost, "concurrency": concurrency, **options}
        with translated():
            entrants = [
                Entrant(pipeline=arguments.pipeline(pipeline), model=model)
                for pipeline in pipelines
                for model in list[str | None](models) or [None]
            ]
            request = EvalRequest(
                suite=suite if isinstance(suite, Suite) else _read(Path(suite).expanduser()),
                entrants=entrants,
                **given | ({} if max_cost is None else {"max_cost": max_cost}),
            )
            try:
                await self._transport.temporal.start_workflow(
                    names.EVAL_WORKFLOW,
                    EvalInput(request=request),
                    id=id,
                    task_queue=self._transport.task_queue,
                    id_reuse_policy=await self._reuse_of(id),
                    task_timeout=TASK_TIMEOUT,
                    memo={MEMO: report_of(id, request, []), memos.ARGUMENTS: request.arguments()},
                )
            except WorkflowAlreadyStartedError:
                memo = await (await self._transport.temporal.get_workflow_handle(id).describe()).memo()
                conflict = conflict_between(id, memo.get(memos.ARGUMENTS, {}), request.arguments())
                if conflict:
                    raise Conflict(conflict) from None
        return id

    async def report(self, id: str) -> EvalReport:
        """How it stands. The single trials are there once it has ended by itself."""
        handle = self._transport.temporal.get_workflow_handle(arguments.run_id(id), result_type=EvalReport)
        with translated(), unless_missing():
            described = await handle.describe()
            if described.workflow_type == names.EVAL_WORKFLOW:
                if described.status in (WorkflowExecutionStatus.COMPLETED, WorkflowExecutionStatus.FAILED):
                    result: EvalReport = await handle.result()
                    return result
                report = EvalReport.model_validate((await described.memo())[MEMO])
                return report if described.status in LIVE else report.but(status="stopped")
        raise NotFound(f"Temporal has no evaluation {id}")

    async def wait(self, id: str) -> EvalReport:
        while (report := await self.report(id)).status == "running":
            done = sum(score.tried + score.errors for score in report.scores)
            self._transport.awaited = (
                f"{id}, which has done {done} of {report.tasks * len(report.scores)} runs; "
                "`towpath inbox` shows any that waits for its provider"
            )
            await asyncio.sleep(_PAUSE)
        return report

    async def stop(self, id: str) -> EvalReport:
        """Cancel it and its runs. The scores so far stay."""
        if (await self.report(id)).status == "running":
            with translated(), unless_missing():
                await self._transport.temporal.get_workflow_handle(id).cancel()
        return await self.wait(id)

    async def _reuse_of(self, id: str) -> WorkflowIDReusePolicy:
        """A refused start does not use up its id. One that was stopped must not begin to spend again."""
        with unless_missing():
            described = await self._transport.temporal.get_workflow_handle(id).describe()
            if (
                described.status == WorkflowExecutionStatus.FAILED
                and described.workflow_type == names.EVAL_WORKFLOW
            ):
                return WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY
        return WorkflowIDReusePolicy.REJECT_DUPLICATE


def _read(file: Path) -> Suite:
    from towpath.language.suites import load_suite

    suite = load_suite(str(file), arguments.read_file(file, "invalid_suite"))
    if names.is_url(suite.repo):
        return suite
    return suite.but(repo=arguments.repo(file.parent / Path(suite.repo).expanduser()))
