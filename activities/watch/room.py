"""A watch's caps on spend and on runs at once."""

from towpath.contracts.watch import Ticket, Watch

_LEAST = 0.01


class Room:
    """A run holds all of its own cap until it ends, so that runs side by side cannot pass the watch's."""

    def __init__(self, watch: Watch, busy: list[Ticket]) -> None:
        self._watch = watch
        self._held = {one.issue: max(one.allowed - one.spent, 0) for one in busy}
        self.why_not = ""

    def take(self, ticket: Ticket) -> float | None:
        """Give the dollars that the ticket's next run may spend, or None if it has to wait."""
        watch = self._watch
        others = [held for issue, held in self._held.items() if issue != ticket.issue]
        share = watch.max_run_cost
        free = share if watch.max_cost is None else round(watch.max_cost - watch.spent - sum(others), 6)
        if len(others) >= watch.max_runs or (free < share and others):
            self.why_not = "It waits for another run to end."
            return None
        if free < min(share, _LEAST):
            self.why_not = (
                "The watch has reached its cap on spend. `towpath watch start --max-cost` raises that."
            )
            return None
        self._held[ticket.issue] = min(free, share)
        return self._held[ticket.issue]
