"""What the end-to-end tests share."""

import asyncio
import contextlib
import inspect
import json
import secrets
import textwrap
import threading
import time

import asyncpg
import psutil
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError

from towpath.testing import git, histories_from_server, make_repo, replay, say

CODE = "{id: code, kind: agent, role: coder}"


async def until(condition, seconds=60):
    """Poll until the condition gives something true, and give that."""
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        found = condition()
        if inspect.isawaitable(found):
            found = await found
        if found:
            return found
        assert time.monotonic() < deadline, "the condition never held"
        # A costly condition is asked less often, or it would take the cores from the work that it waits for.
        await asyncio.sleep(min(0.03 + 10 * (time.monotonic() - asked), 1))


class Gate:
    """A script's line that holds its reply back until the test opens it."""

    def __init__(self, line):
        self.line, self.reached, self._open = line, 0, threading.Event()

    def __call__(self, _):
        self.reached += 1
        self._open.wait(120)
        return self.line

    async def arrival(self, count=1):
        await until(lambda: self.reached >= count)

    def open(self):
        self._open.set()


def unique_sleep():
    """A `sleep` that can be told from every other on the machine."""
    return f"sleep 9{secrets.randbelow(10**8):08}"


def running(command):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cmdline() == command.split():
                found.append(process)
    return found


@contextlib.contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()


def outcomes(state):
    return [f"{attempt.id} {attempt.outcome}" for attempt in state.attempts]


class World:
    def __init__(self, stack, client, folder):
        self.stack, self.client, self.folder, self.model = stack, client, folder, stack.model
        self.repo = folder / "repo"

    def commit(self, files):
        return make_repo(self.repo, files)

    def project(self, files=None, **settings):
        return self.commit({"towpath.yaml": json.dumps(settings), "a.txt": "one\n", **(files or {})})

    async def reconfigure(self, **variables):
        """Restart a breakable world's worker with more variables."""
        self.stack.environment |= variables
        await self.up()

    def pipeline(self, *steps, head="unverified: true"):
        file = self.folder / f"pipeline-{secrets.token_hex(3)}.yaml"
        body = "".join(
            "  - " + textwrap.indent(textwrap.dedent(step).strip(), "    ").lstrip() + "\n" for step in steps
        )
        file.write_text(f"version: 1\nid: test\n{textwrap.dedent(head).strip()}\nsteps:\n{body}")
        return file

    def role(self, settings):
        """A pipeline of one step, `work`, whose role has these settings."""
        head = f"unverified: true\nroles: {{it: {{prompt: THE ROLE, {settings}}}}}"
        return self.pipeline("{id: work, kind: agent, role: it}", head=head)

    async def start(self, pipeline="agent:coder", task="the task", **options):
        if not self.repo.exists():
            self.commit({"a.txt": "one\n"})
        return await self.client.start(pipeline, task=task, **{"repo": self.repo} | options)

    async def finish(self, pipeline="agent:coder", expect="succeeded", **options):
        self.run = await self.start(pipeline, **options)
        return await self.settled(self.run, expect)

    async def settled(self, run, expect="succeeded"):
        state = await run.wait(120)
        assert state.status == expect, (state.error, state.waiting, outcomes(state))
        return state

    async def use(self, *replies, pipeline="agent:coder", **options):
        """Have an agent make these calls, and give their results."""
        self.model.on("", *replies, say("done"))
        self.state = await self.finish(pipeline, **options)
        return self.model.requests[-1].results

    async def use_and_leave(self, *replies, pipeline="agent:coder"):
        """As `use`, where a person then chooses to go on without what cannot be delivered."""
        self.model.on("", *replies, say("done"))
        (wait,) = (await self.finish(pipeline, "waiting")).waiting
        await self.run.answer(wait.id, "leave")
        self.state = await self.settled(self.run)
        return self.model.requests[-1].results

    def delivered(self, state, path):
        return git(self.repo, "show", f"{state.deliveries[0].branch}:{path}")

    def changed(self, state):
        if not state.deliveries:
            return []
        return git(
            self.repo, "diff", "--name-only", "--no-renames", "-z", state.base, state.deliveries[0].branch
        ).split("\0")[:-1]

    async def log_of(self, run):
        return (await self.cli("logs", run.id)).stdout

    def prompts(self):
        return [request.prompt for request in self.model.requests if request.turn == 1]

    async def up(self, worker=True):
        await asyncio.to_thread(self.stack.up, worker)

    async def cli(self, *arguments, code=0, **options):
        done = await asyncio.to_thread(self.stack.cli, *arguments, **options)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done

    @contextlib.asynccontextmanager
    async def database(self):
        connection = await asyncpg.connect(
            self.stack.endpoints.database_url, server_settings={"search_path": "towpath"}
        )
        try:
            yield connection
        finally:
            connection.terminate()

    async def rows(self, query, *arguments):
        async with self.database() as connection:
            return await connection.fetch(query, *arguments)

    async def forget(self, run):
        """Have Temporal drop a run's history, as it does past retention."""
        for history in await self.histories(run):
            execution = WorkflowExecution(workflow_id=history.workflow_id, run_id=history.run_id)
            request = DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
            await self.client.temporal.workflow_service.delete_workflow_execution(request)

        async def gone():
            try:
                await self.client.temporal.get_workflow_handle(run.id).describe()
            except RPCError:
                return True

        await until(gone, 150)

    async def histories(self, run):
        async def all_closed():
            query = f"ExecutionStatus = 'Running' AND (WorkflowId = '{run.id}' OR WorkflowId STARTS_WITH '{run.id}/')"
            return not (await self.client.temporal.count_workflows(query)).count

        await until(all_closed)
        return [history async for history in histories_from_server(self.client.temporal, run.id)]

    async def divergences(self, run):
        """Where a replay of the run and its children differs from their histories."""
        await self.histories(run)
        replayed = await replay(histories_from_server(self.client.temporal, run.id))
        return [one.divergence for one in replayed if one.divergence]


def stalled(run, reason):
    async def look():
        state = await run.state()
        return state if state.stall and state.stall.reason == reason else None

    return until(look)
