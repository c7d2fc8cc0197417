"""One issue, with what the forge and its runs say of it now."""

from dataclasses import dataclass

from towpath.activities.context import WorkerContext
from towpath.activities.forge.protocol import Comment, Forge, Issue
from towpath.contracts.state import Delivery, State, Wait
from towpath.contracts.watch import Ticket


@dataclass
class Case:
    worker: WorkerContext
    forge: Forge
    label: str
    ticket: Ticket
    issue: Issue | None
    """None if it was deleted."""
    comments: list[Comment]
    state: State | None
    """That of the latest run, or of one that is resolving a conflict."""
    delivery: Delivery | None
    queued: str = ""
    """Why something that is to be done has to wait."""

    @property
    def is_wanted(self) -> bool:
        return self.issue is not None and self.issue.is_open and self.label.lower() in self.issue.labels

    @property
    def is_live(self) -> bool:
        return self.state is not None and not self.state.ended

    @property
    def wait(self) -> Wait | None:
        return self.state.waiting[0] if self.state and self.state.waiting else None

    @property
    def pull(self) -> int | None:
        """The number of its pull request, while that is open."""
        if self.delivery and self.delivery.pull_request and self.delivery.state == "pr_open":
            return self.delivery.pull_request.number
        return None

    def change(self, **fields: object) -> None:
        self.ticket = self.ticket.but(**fields)
