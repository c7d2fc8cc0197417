"""Running the project's formatters on what an agent wrote. No model is called for that."""

from towpath.activities.run.commands import command_result, timeouts_at
from towpath.activities.run.context import StepContext
from towpath.activities.steps.commands import as_effect
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.sandbox.command import CommandOutcome
from towpath.contracts.base import digest
from towpath.contracts.roles import Permissions
from towpath.contracts.run.commands import CommandResult
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import encodable

_NAMED = 50


async def format_the_change(context: StepContext) -> list[str]:
    """Replace the context's files with formatted ones, and list those that changed."""
    commands = context.definition.environment.format
    before = snapshot_of(context.workspace)
    if not commands or before.tree == snapshot_of(context.frame.workspace).tree:
        return []
    own = {
        item.path for item in (await context.run.change(context.workspace)).kept if item.mode != trees.ABSENT
    }

    async def run() -> CommandResult:
        permissions = Permissions(access="write")
        outcome = CommandOutcome("exited", 0, "")
        async with context.directories.open("shell", context.workspace) as checkout:
            await checkout.set_up()
            for command in commands:
                # Some formatters fail in order to say that they changed a file. The checks will show any real fault.
                outcome = await checkout.run(
                    command, permissions, timeouts_at(context.run, context.attempt.id)
                )
                if outcome.ending == "exited":
                    await checkout.keep(permissions, context.facts, among=own)
                else:
                    await checkout.undo()
            return command_result(context.facts, checkout.workspace, "; ".join(commands), outcome)

    done = await as_effect(context, digest(context.run.id, context.attempt.id, before.commit, "format"), run)
    context.workspace = done.workspace
    after = snapshot_of(done.workspace)
    await context.run.snapshots.ensure(after)
    changes = await trees.changes(context.run.snapshots.git, before.tree, after.tree)
    return [encodable(item.path) for item in changes[:_NAMED]]
