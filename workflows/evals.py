"""The workflows that make a suite, and that run one."""

import asyncio
import contextlib
import math
from collections import Counter

from temporalio import workflow
from temporalio.exceptions import ActivityError, ChildWorkflowError, WorkflowAlreadyStartedError

from towpath.contracts import names
from towpath.contracts.evals import (
    MEMO,
    Candidate,
    EvalInput,
    EvalReport,
    EvalRequest,
    MadeSuite,
    SuiteRequest,
    SuiteTask,
    Trial,
    TrialCall,
    report_of,
)
from towpath.contracts.money import Budget
from towpath.contracts.temporal import activity_stubs
from towpath.contracts.temporal.timeouts import TASK_TIMEOUT
from towpath.contracts.text import preview
from towpath.workflows.activity_calls import (
    UNDECODABLE,
    call,
    error_of,
    failing_as_refused,
    history_is_long,
    holding_on_bugs,
)


@workflow.defn(name=names.SUITE_WORKFLOW, failure_exception_types=[*UNDECODABLE, TypeError, AttributeError])
class SuiteWorkflow:
    @workflow.run
    async def run(self, request: SuiteRequest) -> MadeSuite:
        with failing_as_refused():
            found = await call(activity_stubs.list_candidates, request)
            tasks: list[SuiteTask] = []
            left_out = Counter[str]()
            for task in found.tasks:
                if len(tasks) < request.size:
                    candidate = Candidate(settings=found.settings, task=task)
                    verdict = await call(activity_stubs.try_candidate, candidate, summary=task.commit[:10])
                    if verdict.reason:
                        left_out[verdict.reason] += 1
                    else:
                        tasks.append(task.but(checks=verdict.checks))
        return MadeSuite(suite=found.but(tasks=tasks), left_out=dict(left_out))


@workflow.defn(name=names.EVAL_WORKFLOW, failure_exception_types=UNDECODABLE)
class EvalWorkflow:
    @workflow.init
    def __init__(self, given: EvalInput) -> None:
        self.request: EvalRequest = given.request
        self.trials = list(given.trials)

    @workflow.run
    async def run(self, given: EvalInput) -> EvalReport:
        with holding_on_bugs(), failing_as_refused():
            if not given.trials:
                await call(activity_stubs.open_eval, self.request)
            self.show()
            done = {(trial.task, trial.entrant) for trial in self.trials}
            # Task by task, so that if the cap ends it early, the entrants have had the same ones.
            todo = [
                (task, entrant)
                for task in range(len(self.request.suite.tasks))
                for entrant in range(len(self.request.entrants))
                if (task, entrant) not in done
            ]
            running: list[asyncio.Task[Trial]] = []
            while True:
                while todo and self.has_room(len(running)) and not history_is_long():
                    running.append(asyncio.create_task(self.trial(*todo.pop(0))))
                if not running:
                    break
                await workflow.wait(running, return_when=asyncio.FIRST_COMPLETED)
                self.trials += [one.result() for one in running if one.done()]
                running = [one for one in running if not one.done()]
                self.show()
        if todo and self.has_room(0):
            workflow.continue_as_new(
                EvalInput(request=self.request, trials=self.trials), memo=workflow.memo()
            )
        return self.report().but(status="capped" if todo else "finished")

    def has_room(self, running: int) -> bool:
        """A run holds all of its own cap until it ends."""
        request = self.request
        cap = math.inf if request.max_cost == "unlimited" else request.max_cost
        wanted = sum(trial.cost for trial in self.trials) + (running + 1) * request.run_cap
        return running < request.concurrency and wanted <= cap + 1e-9

    async def trial(self, task: int, entrant: int) -> Trial:
        request = self.request
        suite, who = request.suite, request.entrants[entrant]
        trial = Trial(
            task=task, entrant=entrant, run=f"{workflow.info().workflow_id}-{task + 1}-{entrant + 1}"
        )
        start = suite.start_request(suite.tasks[task], who.pipeline).but(
            model=who.model,
            trial=True,
            unattended=True,
            budget=Budget(max_cost=request.run_cap),
            credential=request.credential,
            **dict(request.marks),
        )
        try:
            child = await workflow.start_child_workflow(
                names.PIPELINE_WORKFLOW,
                start,
                id=trial.run,
                task_timeout=TASK_TIMEOUT,
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                static_summary=preview(f"{who.name}: {suite.tasks[task].task}"),
            )
        except WorkflowAlreadyStartedError:
            return trial.but(note="another run has its id")
        with contextlib.suppress(ChildWorkflowError):
            attended = TrialCall(
                candidate=Candidate(settings=suite.settings, task=suite.tasks[task]), trial=trial
            )
            try:
                trial = await call(
                    activity_stubs.attend_trial, attended, summary=f"attend {trial.run}"[-190:]
                )
            except ActivityError as failure:
                # What it has spent is unknown, so it counts at its cap.
                trial = trial.but(cost=request.run_cap, note=preview(error_of(failure).message, 120))
                child.cancel()
            await child
        return trial

    def report(self) -> EvalReport:
        return report_of(workflow.info().workflow_id, self.request, self.trials)

    def show(self) -> None:
        """The trials are in the result. Here they would make history grow with the square of their number."""
        workflow.upsert_memo({MEMO: self.report().but(trials=[])})
