"""Giving an agent the spec, and a writer the files that it names, so that neither spends turns on fetching them."""

import re

from towpath import catalog
from towpath.activities.run.context import StepContext
from towpath.activities.workspace.git import trees
from towpath.contracts.pipeline.steps import AgentStep
from towpath.contracts.run.workspace import snapshot_of
from towpath.contracts.text import encodable
from towpath.language.encoding import text_of

_SPEC = 24_000
_FILES = 48_000
_MOST_FILES = 8


async def spec_and_its_files(context: StepContext) -> list[str]:
    is_writer = context.path in context.definition.writers
    is_judge = isinstance(context.step, AgentStep) and context.step.verdict
    snapshot = snapshot_of(context.workspace)
    if not (is_writer or is_judge) or snapshot.tree == context.definition.source.origin.tree:
        return []
    snapshots = context.run.snapshots
    await snapshots.ensure(snapshot)

    async def read(path: str, limit: int) -> str | None:
        content = await snapshots.git.run("cat-file", "blob", f"{snapshot.tree}:{path}", limit=limit)
        return (
            None
            if content.code or content.cut or b"\0" in content.stdout
            else encodable(text_of(content.stdout))
        )

    path = f"{context.definition.spec_folder_in(context.scope)}/spec.md"
    spec = await read(path, _SPEC)
    if not spec:
        return []
    parts = [catalog.note("spec", path=path, text=spec.strip())]
    named = dict.fromkeys(word.strip(".") for word in re.findall(r"[\w./-]+\.\w+", spec) if is_writer)
    existing = {item.path for item in await trees.items(snapshots.git, snapshot.tree)} if named else set()
    room = _FILES
    for name in [name for name in named if name in existing][:_MOST_FILES]:
        text = await read(name, room)
        if text:
            parts.append(catalog.note("named_file", path=name, text=text))
            room -= len(text)
    return parts
