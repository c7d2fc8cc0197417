"""Giving an agent a folder's own instructions, with the first tool call that enters it."""

import posixpath
import re

from towpath import catalog
from towpath.activities.agent.effect import EffectBuilder
from towpath.activities.workspace.instructions import read_instructions
from towpath.activities.workspace.sandbox.mounts import WORKSPACE
from towpath.contracts.run.attempt_ids import around
from towpath.store.facts import Message, result_text

_AT_ONCE = 4


async def for_call(effect: EffectBuilder, call: Message, written: list[str]) -> list[str]:
    known = effect.config.instruction_folders
    if not known:
        return []
    path, command = (str(call["input"].get(key) or "") for key in ("path", "command"))
    named = [path, *re.findall(r"[^\s'\"=;&|<>()]+", command), *written]
    paths = [posixpath.normpath(one).removeprefix(f"{WORKSPACE}/") for one in named]
    entered = dict.fromkeys(
        folder for one in paths for folder in (*reversed(around(one)), one) if folder in known
    )
    headings = {folder: catalog.note("nested_instructions", folder=folder) for folder in entered}
    # The conversation itself says which it has had, so they come again after a compaction.
    new = [folder for folder in entered if not _has_had(effect.conversation, headings[folder])]
    home = effect.worker.settings.home
    return [f"{headings[one]}\n{await read_instructions(home, known[one], one)}" for one in new[:_AT_ONCE]]


def _has_had(conversation: list[Message], heading: str) -> bool:
    blocks = (message["content"][0] for message in conversation[1:])
    return any(heading in result_text(block) for block in blocks if block["type"] == "tool_result")
