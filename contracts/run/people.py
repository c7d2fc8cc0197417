"""Reading out of a journal what people said."""

from collections.abc import Iterator, Sequence

from towpath.contracts.run.journal import Decided, Entry, FilesReplaced, Steered, WaitOpened
from towpath.contracts.run.statements import Statement
from towpath.contracts.state import Wait


def decisions_in(entries: Sequence[Entry]) -> Iterator[tuple[int, Wait, Decided]]:
    """Give each decision, with its place among the entries and the wait that it was about."""
    waits = {}
    for index, entry in enumerate(entries):
        if isinstance(entry, WaitOpened):
            waits[entry.wait.id] = entry.wait
        elif isinstance(entry, Decided) and entry.wait in waits:
            yield index, waits[entry.wait], entry.completed_from(waits[entry.wait])


def statements_in(entries: Sequence[Entry], unread: int = 0) -> list[Statement]:
    """List what people said, oldest first. `resume --from` undoes work, but nothing that was said.

    The last `unread` steering messages are left out: an agent gets those as messages of their own.
    """
    messages = [
        (index, Statement(kind="message", text=entry.text, by=entry.by))
        for index, entry in enumerate(entries)
        if isinstance(entry, Steered)
    ]
    found = messages[: max(len(messages) - unread, 0)]
    for index, entry in enumerate(entries):
        if isinstance(entry, FilesReplaced):
            found += [(index, statement) for statement in entry.statements]
    for index, wait, decision in decisions_in(entries):
        found += [(index, statement) for statement in statements_in_decision(wait, decision)]
    return [statement for _, statement in sorted(found, key=lambda pair: pair[0])]


def statements_in_decision(wait: Wait, decision: Decided) -> list[Statement]:
    if wait.kind == "loop" or decision.action == "resume" or decision.action == "expire":
        return []
    statements = []
    if decision.text.strip():
        question = wait.summary if wait.kind == "question" else ""
        statements.append(
            Statement(
                kind=decision.action,
                text=decision.text,
                by=decision.by,
                about=question,
                attachments=decision.attachments,
            )
        )
    items = {item.id: item for item in wait.choice.items} if wait.choice else {}
    for pick in decision.picks:
        item = items.get(pick.item)
        # A default's text is a model's, even if the person let it stand.
        if pick.text.strip() and not (item and pick == item.default):
            about = f"{pick.verb}: {item.label}" if item else pick.verb
            statements.append(Statement(kind="choose", text=pick.text, by=decision.by, about=about))
    return statements
