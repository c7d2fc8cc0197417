"""Making plans, reading them, and running them."""

import os
from collections.abc import Sequence
from typing import Literal, Unpack

from towpath.client import arguments
from towpath.client.run import Run
from towpath.client.transport import Transport, translated
from towpath.contracts import names
from towpath.contracts.errors import InvalidInput
from towpath.contracts.money import Budget
from towpath.contracts.plans import PlanRequest, PlanRunRequest, StoredPlan
from towpath.contracts.reading import PlanQuery
from towpath.contracts.temporal import visibility


class Plans:
    """`Client.plans`. Ids, conflicts and refusals work as in `Client.start`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def new(
        self,
        goal: str,
        *,
        repo: str | os.PathLike[str] | None = None,
        data: str | os.PathLike[str] | None = None,
        new_repo: str | os.PathLike[str] | None = None,
        id: str | None = None,
        base: str | None = None,
        notes: Sequence[str] = (),
        constraints: Sequence[str] = (),
        results: Sequence[str] = (),
        parent: str | None = None,
        model: str | None = None,
        max_cost: arguments.Cost = None,
        timeout: float = 1800,
        max_turns: int = 300,
        **options: Unpack[arguments.Options],
    ) -> Run:
        """Start a planner run on a repository, a folder of data, or an idea for a repository to be made.

        Its state has `outcome` and `plan_id`.
        """
        subjects = {
            kind: path
            for kind, path in (("repository", repo), ("data", data), ("idea", new_repo))
            if path is not None
        }
        if len(subjects) != 1:
            raise InvalidInput("a plan is about one thing: give a repository, data, or a new repository")
        ((subject, project),) = subjects.items()
        with translated():
            request = PlanRequest.model_validate(
                {
                    "goal": goal,
                    "location": arguments.repo(project),
                    "subject": subject,
                    "base": base,
                    "notes": notes,
                    "constraints": constraints,
                    "results": results,
                    "parent": parent,
                    "model": model,
                    "budget": Budget(max_cost=max_cost),
                    "timeout": timeout,
                    "max_turns": max_turns,
                    **options,
                }
            )
        run = arguments.new_run_id(f"plan {goal}") if id is None else arguments.run_id(id)
        await self._transport.admit(
            run, request, request.arguments(), visibility.summary("planner", goal), names.PLANNER_WORKFLOW
        )
        return Run(self._transport, run)

    async def get(self, plan_id: str) -> StoredPlan:
        with translated():
            request = PlanQuery(plan=plan_id)
        plan = (await self._transport.read(request)).plan
        return plan or StoredPlan.model_validate_json(await self._transport.read_whole(request))

    async def run(
        self,
        plan_id: str,
        *,
        id: str | None = None,
        repo: str | os.PathLike[str] | None = None,
        base: str | None = None,
        template: str = "fix",
        checks: Sequence[str] | None = None,
        setup: Sequence[str] | None = None,
        concurrency: int = 4,
        max_cost: arguments.Cost = None,
        unattended: bool = False,
        deliver: Literal["manual", "pr"] = "manual",
        **options: Unpack[arguments.Options],
    ) -> Run:
        """Carry a plan out, as one run with one budget and one delivery."""
        with translated():
            request = PlanRunRequest.model_validate(
                {
                    "plan": plan_id,
                    "repo": None if repo is None else arguments.repo(repo),
                    "base": base,
                    "template": template,
                    "checks": checks,
                    "setup": setup,
                    "concurrency": concurrency,
                    "budget": Budget(max_cost=max_cost),
                    "unattended": unattended,
                    "deliver": deliver,
                    **options,
                }
            )
        run = arguments.new_run_id(plan_id[:12]) if id is None else arguments.run_id(id)
        await self._transport.admit(run, request, request.arguments(), visibility.summary("plan", plan_id))
        return Run(self._transport, run)
