"""What an approver is shown, and which approval a run's change stands on."""

from dataclasses import dataclass
from typing import Any

from towpath.activities.run.commit_message import message_of
from towpath.activities.run.context import RunContext
from towpath.contracts.commit_messages import without_proposal
from towpath.contracts.run.attempt_ids import branch_in, is_visible_from
from towpath.contracts.run.journal import Decided, Entry
from towpath.contracts.run.people import decisions_in
from towpath.contracts.run.workspace import Snapshot, Workspace, workspace_of
from towpath.contracts.state import Wait
from towpath.contracts.text import preview

_FILES = 200


@dataclass(frozen=True)
class Ruling:
    """A person's last word on a change."""

    wait: Wait
    decision: Decided
    later: list[Entry]
    """The journal's entries since."""

    @property
    def workspace(self) -> Workspace:
        return workspace_of(Snapshot(commit=self.wait.commit, tree=self.wait.tree))


async def for_an_approver(run: RunContext, scope: str, workspace: Workspace) -> dict[str, Any]:
    """Give the fields that an approval's wait has besides those of any other."""
    changed = (await run.commit_at(workspace)).kept
    accounts = await run.accounts(lambda attempt: is_visible_from(attempt, scope) or not branch_in(scope))
    said = [f"{attempt}: {without_proposal(text)}" for attempt, text in accounts.items()]
    return {
        "files": [preview(item.path, 300) for item in changed[:_FILES]],
        "account": "\n\n".join(said),
        "commit_message": await message_of(run) if changed else "",
    }


async def last_ruling(run: RunContext) -> Ruling | None:
    """Find the last decision on the whole change. One on a plan, a tool's call or a map's branch does not count."""
    entries = run.journal.on_this_base()
    for index, wait, decision in reversed(list(decisions_in(entries))):
        is_on_files = wait.kind == "approval" and "request-changes" in wait.actions
        if is_on_files and wait.commit and not branch_in(wait.attempt):
            ruling = Ruling(wait, decision, entries[index + 1 :])
            return ruling if (await run.change(ruling.workspace)).kept else None
    return None
