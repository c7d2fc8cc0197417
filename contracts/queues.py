"""Waiting for a turn at a branch, or for a place among a tenant's runs: the messages, and the rules of order."""

from typing import Self

from towpath.contracts import limits
from towpath.contracts.base import Model


class Capacity(Model):
    places: int | None = 1
    """How many may hold at once. None is any number."""
    version: int = 0
    """Signals can overtake each other, so a queue keeps the capacity with the highest version."""


class TurnTicket(Model):
    """One request of one workflow for a turn."""

    queue: str
    holder: str
    """The id of the workflow that wants the turn. It has at most one ticket in a queue."""
    id: str = ""
    """This is empty for a run that asked under release 0.2.0, until that run takes a ticket of its own."""
    task_queue: str = ""


class Joining(Model):
    ticket: TurnTicket
    tenant: str | None = None
    """Whose `max_runs` is the capacity. Any other queue has one place."""
    holds: bool = False
    """The holder has a turn already, from before it continued as new."""
    capacity: Capacity = Capacity()
    earlier: list[TurnTicket] = []
    """The runs that release 0.2.0 had queued in the database, which go first."""


class Standing(Model):
    """What a queue tells the holder of a ticket."""

    ticket: TurnTicket
    behind: str | None
    """The workflow that is just ahead, or None once the turn has come. It is empty if nobody at all is let in."""
    places: int | None = 1


class Line(Model):
    """A queue's whole state. Both lists are in order."""

    task_queue: str = ""
    """The one that its workflow is on. A replay has another, so the workflow must not ask."""
    capacity: Capacity = Capacity()
    holding: list[TurnTicket] = []
    waiting: list[TurnTicket] = []

    @property
    def tickets(self) -> list[TurnTicket]:
        return [*self.holding, *self.waiting]

    def joined(self, joining: Joining) -> Self:
        """A holder that is in line already keeps its position, under the new ticket."""
        ticket = joining.ticket
        holding = {one.holder: one for one in self.holding}
        waiting = {one.holder: one for one in self.waiting}
        for one in joining.earlier:
            if one.holder not in holding:
                waiting.setdefault(one.holder, one)
        if joining.holds or ticket.holder in holding:
            waiting.pop(ticket.holder, None)
            holding[ticket.holder] = ticket
        elif ticket.holder in waiting or len(waiting) < limits.QUEUE_LENGTH:
            waiting[ticket.holder] = ticket
        return self.but(holding=[*holding.values()], waiting=[*waiting.values()]).resized(joining.capacity)

    def without(self, ticket: TurnTicket) -> Self:
        holding = [one for one in self.holding if one != ticket]
        waiting = [one for one in self.waiting if one != ticket]
        return self.but(holding=holding, waiting=waiting).resized(self.capacity)

    def resized(self, capacity: Capacity) -> Self:
        """Give free places to those who wait. A smaller capacity takes no place away."""
        capacity = max(capacity, self.capacity, key=lambda one: one.version)
        free = len(self.waiting) if capacity.places is None else max(capacity.places - len(self.holding), 0)
        return self.but(
            capacity=capacity, holding=[*self.holding, *self.waiting[:free]], waiting=self.waiting[free:]
        )

    def ahead_of_each(self) -> dict[TurnTicket, str | None]:
        """Give the `behind` of every ticket's standing."""
        ahead: dict[TurnTicket, str | None] = dict.fromkeys(self.holding)
        last = self.holding[-1].holder if self.holding else ""
        for ticket in self.waiting:
            ahead[ticket] = last
            last = ticket.holder
        return ahead
