"""An agent's attempt, turn by turn, as it was recorded."""

from dataclasses import dataclass, field
from datetime import datetime

from towpath.contracts.run.agent import AgentResult
from towpath.contracts.run.attempt_ids import scope_of
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import AgentReady, AgentReturned
from towpath.contracts.run.workspace import Workspace
from towpath.contracts.text import preview
from towpath.store import Store
from towpath.store.facts import Message
from towpath.store.reader import said_in


@dataclass
class RecordedResult:
    message: Message
    before: Workspace
    after: Workspace


@dataclass
class RecordedTurn:
    number: int
    run: str
    attempt: str
    key: str
    """That of the effect in which the model replied."""
    at: datetime
    heard: list[Message]
    """What the agent was told since its last turn, besides the results of its calls."""
    reply: Message | None
    """None if the model said nothing, or declined."""
    came_to: AgentResult
    """Where the reply left the attempt."""
    files: Workspace
    """As the whole turn left them."""
    results: list[RecordedResult] = field(default_factory=list)

    @property
    def said(self) -> str:
        """The start of the reply's words, or else of its calls."""
        lines = list(said_in(self.reply or {}))
        words = [text for kind, text in lines if kind == "model"] or [text for _, text in lines]
        return preview(" ".join(words), 300)


async def turns_of(store: Store, journal: FoldedJournal, attempt: str) -> list[RecordedTurn]:
    """List the attempt's turns, with those that it shares with a run or an attempt that it was forked from."""
    cursors = [
        entry.cursor
        for entry in journal.entries
        if isinstance(entry, AgentReady | AgentReturned) and entry.attempt == attempt
    ]
    if not cursors:
        return []
    frame = journal.position.frames.get(scope_of(attempt))
    is_open = bool(frame and frame.open and frame.open.id == attempt)
    rows = await store.facts.agent_effects(journal.position.run, attempt, cursors[-1].trail, is_open)
    stored = await store.facts.messages([name for row in rows for name in row["messages"]])
    turns: list[RecordedTurn] = []
    heard: list[Message] = []
    files = cursors[0].workspace
    for row in rows:
        result = AgentResult.model_validate_json(row["body"])
        cursor = result.cursor
        reply, told, answers = _sorted_out([stored[name] for name in row["messages"]])
        heard += told
        if cursor.turn > (turns[-1].number if turns else 0):
            turns.append(
                RecordedTurn(
                    cursor.turn,
                    row["run"],
                    row["attempt"],
                    row["key"],
                    row["at"],
                    heard,
                    reply,
                    result,
                    files,
                )
            )
            heard = []
        if turns:
            turns[-1].results += [RecordedResult(answer, files, cursor.workspace) for answer in answers]
            turns[-1].files = cursor.workspace
        files = cursor.workspace
    return turns


def _sorted_out(messages: list[Message]) -> tuple[Message | None, list[Message], list[Message]]:
    """Give an effect's reply, what the agent was told before that, and the tool results."""
    reply = None
    told = []
    answers = []
    # A conversation that begins again only repeats what was said before.
    is_restart = any("role" not in message for message in messages)
    for message in (one for one in messages if one.get("content")):
        if message["role"] == "assistant":
            reply = message
        elif message["content"][0]["type"] == "tool_result":
            answers.append(message)
        elif reply is None and not is_restart:
            told.append(message)
    return reply, told, answers
