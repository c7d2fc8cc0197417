"""How a program is started: its prompt, its arguments, and what is in its home."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from towpath import catalog
from towpath.activities.agent.attachments import attachments_of
from towpath.activities.agent.engines import Engine
from towpath.activities.agent.programs.program_requests import RESUME_MARK
from towpath.activities.agent.programs.session_folder import SavedSession, SessionFolder
from towpath.activities.agent.programs.turns import ProgramTurns
from towpath.activities.agent.provider import messages, output_limit
from towpath.activities.workspace.sandbox.mounts import HOME
from towpath.store.facts import Message

_ATTACHMENTS = "attachments"


@dataclass
class Launch:
    prompt: str = ""
    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    homes: dict[str, Path] = field(default_factory=dict)


async def prepare(turns: ProgramTurns, engine: Engine, key: str, scratch: Path) -> Launch:
    """Give the turns their session's folder, with what was last saved of it."""
    effect, cursor = turns.effect, turns.cursor
    worker, agent = effect.worker, effect.config.agent
    model = agent.escalate_to if cursor.repairs and agent.escalate_to else agent.model
    launch = Launch(arguments=[*engine.arguments, *(engine.effort if agent.effort else [])])
    launch.arguments += engine.mcp if agent.outside else []
    saved = None
    if engine.session and engine.keeps_conversation(worker.settings):
        turns.folder = SessionFolder(scratch / "session", engine.session.main, model, turns.masked)
        turns.folder.path.mkdir()
        launch.homes[engine.session.folder] = turns.folder.path
        saved = await worker.store.facts.value(cursor.session, SavedSession) if cursor.session else None
        # Thinking is bound to its model, so another model gets a transcript.
        saved = saved if saved and saved.model == model else None
        if saved:
            await turns.folder.restore(worker.store.facts, saved)
            launch.arguments += engine.session.resume
    if saved:
        launch.prompt = _news(effect.conversation, saved)
    else:
        launch.prompt = _whole_prompt(effect.conversation, await effect.pinned_text(cursor))
    await _attach(turns, launch, scratch / _ATTACHMENTS)
    limit = agent.max_output_tokens
    if agent.connection and not limit:
        limit = output_limit.for_a_program(worker.settings, agent.connection, model)
    values = {"key": key, "model": model, "effort": agent.effort, "max_output_tokens": limit}

    def filled(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda name: str(values.get(name[1], name[0])), text)

    launch.arguments = list(map(filled, launch.arguments))
    launch.environment = {name: filled(value) for name, value in engine.environment.items()}
    return launch


def _news(conversation: list[Message], saved: SavedSession) -> str:
    said = [messages.text_in(message) for message in conversation[saved.told :] if message["role"] == "user"]
    return "\n\n".join(said) or (RESUME_MARK if saved.in_mid_turn else catalog.note("go_on"))


def _whole_prompt(conversation: list[Message], pinned: str) -> str:
    root, task, *since = conversation
    later = [messages.text_in(message) for message in since]
    if messages.last_reply(conversation):
        transcript = messages.transcript(since, 100_000)
        later = [catalog.note("program_again", transcript=transcript)]
        if any(text not in transcript for text in pinned.split("\n\n")):
            later.insert(0, pinned)
    return "\n\n".join([root["system"], messages.text_in(task), *later])


async def _attach(turns: ProgramTurns, launch: Launch, folder: Path) -> None:
    worker = turns.effect.worker
    shown_at = Path(HOME, _ATTACHMENTS) if worker.sandbox.confined else folder
    lines = []
    for attachment in attachments_of(turns.effect, turns.cursor):
        image = await worker.store.facts.blob(attachment.blob)
        name = f"{attachment.blob[:6]}.{messages.media_type(image).removeprefix('image/')}"
        folder.mkdir(exist_ok=True)
        (folder / name).write_bytes(image)
        launch.homes[_ATTACHMENTS] = folder
        lines.append(f"- {shown_at / name} ({attachment.name})")
    if lines and launch.prompt != RESUME_MARK:
        launch.prompt += "\n\n" + catalog.note("attached_files", paths="\n".join(lines))
