"""The key, the timeouts and the stored result of a step's commands."""

from towpath.activities.run.context import RunContext, StepContext
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.sandbox.command import CommandOutcome
from towpath.contracts import limits
from towpath.contracts.base import digest
from towpath.contracts.roles import Timers
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.commands import CommandResult
from towpath.contracts.run.workspace import Workspace, snapshot_of
from towpath.contracts.text import clip
from towpath.language.roles import timers_for
from towpath.store.facts import Facts

_DEFAULT_TIMERS = Timers(timeout=3600, idle_timeout=900)


def effect_key(context: StepContext) -> str:
    """Give the key of the attempt's effect. It counts the waits, so that commands run again after one."""
    return digest(
        context.run.id, context.attempt.id, snapshot_of(context.workspace).commit, context.attempt.waits
    )


def command_result(
    facts: Facts, workspace: Workspace, command: str, outcome: CommandOutcome
) -> CommandResult:
    output = outcome.output
    return CommandResult(
        command=command,
        ending=outcome.ending,
        exit_code=outcome.exit_code,
        output=clip(output, limits.TOOL_RESULT),
        full=facts.blob(output.encode()) if len(output) > limits.TOOL_RESULT else None,
        workspace=workspace,
    )


def timeouts_at(run: RunContext, attempt: str) -> Timeouts:
    timers = timers_for(run.definition.pipeline, path_of(attempt), _DEFAULT_TIMERS)
    return Timeouts(run.worker.clock, timers.timeout or 0, timers.idle_timeout or 0)
