"""Which turn wrote each line of a file. Git does the work, on the snapshots as their timeline links them."""

import posixpath
import re
import tempfile
from pathlib import Path

from towpath.activities.context import WorkerContext
from towpath.activities.run.context import RunContext
from towpath.activities.workspace.git import trees
from towpath.activities.workspace.git.snapshots import Snapshots
from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput, NotFound
from towpath.contracts.pipeline.definition import Definition
from towpath.contracts.reading import BlameQuery
from towpath.contracts.record import Blame, BlamedLine
from towpath.contracts.run.workspace import Snapshot
from towpath.contracts.text import preview, suggest
from towpath.store.timeline import timeline_of

_LINE = re.compile(rb"(?m)^([0-9a-f]{40}) \d+ (\d+)(?: \d+)?\n(?:[^\t].*\n)*\t(.*)")
_MOST_LINES = 200_000


async def blame(worker: WorkerContext, request: BlameQuery) -> Blame:
    store = worker.store
    run = await RunContext.latest(worker, request.run, request.head)
    timeline = await timeline_of(store, run.journal)
    moments = timeline.by_commit()
    # Oldest first, since a snapshot's pack may need the base of an earlier run in the family.
    for moment in (one for one in timeline.moments.values() if one.snapshot.commit in moments):
        source = (await store.facts.value(moment.definition, Definition)).source
        await worker.snapshots(source).ensure(moment.snapshot)
    path = posixpath.normpath(request.path)
    await _check_is_text(run.snapshots, timeline.last, path)
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "graph")
        graph.write_text("".join(" ".join([one, *timeline.parents.get(one, [])]) + "\n" for one in moments))
        output = await run.snapshots.git(
            "blame", "--porcelain", "-M", "-S", graph, timeline.last.commit, "--", path
        )
    lines = []
    for commit, number, text in _LINE.findall(output):
        moment = moments[commit.decode()]
        shown = text.decode(errors="replace").removeprefix("\ufeff").removesuffix("\r")
        who = {"attempt": moment.attempt, "turn": moment.turn, "run": moment.run, "said": moment.said}
        lines.append(BlamedLine.model_validate({"line": int(number), "text": shown, **who}))
    return Blame(lines=lines)


async def _check_is_text(snapshots: Snapshots, last: Snapshot, path: str) -> None:
    files = {item.path: item.blob for item in await trees.items(snapshots.git, last.tree)}
    if path not in files:
        raise NotFound(f'the run has no file "{preview(path)}"; {suggest(path, files)}')
    content = await snapshots.git.run("cat-file", "blob", files[path], limit=limits.EDITABLE_FILE)
    if content.cut or content.stdout.count(b"\n") > _MOST_LINES:
        raise InvalidInput(f"{preview(path)} is over 20 MiB or {_MOST_LINES:,} lines")
    if b"\0" in content.stdout:
        raise InvalidInput(f"{preview(path)} is binary or UTF-16, so git finds no lines in it")
