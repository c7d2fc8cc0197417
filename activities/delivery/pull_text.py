"""What a pull request says, in the repository's own template if it has one."""

import re

from towpath import catalog
from towpath.activities.forge.markdown import defused, without_mentions
from towpath.activities.forge.protocol import NewPull
from towpath.activities.run.commit_message import closed_by_people
from towpath.activities.run.context import RunContext
from towpath.contracts import limits
from towpath.contracts.commit_messages import closing_nothing, closing_references, without_proposal
from towpath.contracts.names import RUN_TRAILER, SPEC_FOLDER
from towpath.contracts.run.workspace import Workspace, snapshot_of
from towpath.contracts.text import clip, listing, preview
from towpath.language.encoding import text_of

_SECTION = 12_000
_SPEC_FILES = 20
_HEADING = re.compile(r"(?m)^(?=#{1,6} |\*\*[^*\n]+\*\*:?[ \t]*$)")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


async def pull_text(run: RunContext, message: str, workspace: Workspace, draft: bool) -> NewPull:
    """Describe the run's change. `message` is its commit's, without the trailers."""
    subject, _, description = message.partition("\n")
    closed = closed_by_people(run)

    def safe(text: str) -> str:
        return defused(closing_nothing(clip(run.secret_scan.masked(text), _SECTION), but=closed)).strip()

    accounts = [without_proposal(text) for text in (await run.accounts()).values()]
    closes = [
        f"Closes {reference}" for reference in closed if reference not in closing_references(description)
    ]
    sections = {
        "change": "\n\n".join([safe(description) or safe(subject), *closes]),
        "account": safe("\n\n".join(accounts)),
        "checks": safe(await _verdicts(run, workspace)),
        "spec": _folded(safe(await _uncommitted_spec(run, workspace))),
    }
    usage = await run.worker.store.spending.usage(run.id)
    body = filled(await _template(run), sections)
    return NewPull(
        title=closing_nothing(without_mentions(preview(subject, 200)), but=closed),
        body=f"{body}\n\n---\nCost: {usage}.\n\n{RUN_TRAILER}: {run.id}",
        draft=draft or run.definition.commit.pull.draft,
    )


async def _uncommitted_spec(run: RunContext, workspace: Workspace) -> str:
    if not run.definition.pipeline.archive or await run.archive_so_far():
        return ""
    snapshot = snapshot_of(workspace)
    git = run.snapshots.git
    await run.snapshots.ensure(snapshot)
    paths = await git.paths("ls-tree", "-r", "-z", "--name-only", snapshot.tree, "--", SPEC_FOLDER)
    documents = [path for path in paths if path.endswith(".md")][:_SPEC_FILES]
    texts = []
    for path in sorted(documents, key=lambda path: not path.endswith("/spec.md")):
        content = await git.run("cat-file", "blob", f"{snapshot.tree}:{path}", limit=4 * _SECTION)
        texts.append(text_of(content.stdout))
    return "\n\n---\n\n".join(texts)


def _folded(text: str) -> str:
    return f"<details>\n\n{text}\n\n</details>" if text else ""


async def _verdicts(run: RunContext, workspace: Workspace) -> str:
    lines = []
    for one in run.evidence(workspace):
        lines.append(f"- **{one.verdict.capitalize()}**: {one.summary}")
        for heading, tests in one.tests.named.items() if one.tests else ():
            lines.append(f"  - {heading}: {listing(tests, 20)}")
        lines += [f"  - {preview(str(comment), 600)}" for comment in one.comments]
    lines += [f"- **Warning**: {warning}" for warning in await run.test_warnings("", workspace)]
    return "\n".join(lines) or "No check or review has seen these files."


def filled(template: str, sections: dict[str, str]) -> str:
    """Put each section under the template's heading for it, or at the end. No box is ticked."""
    known = catalog.table("delivery")["pull_request"]["sections"]
    left = {name: text for name, text in sections.items() if text}
    parts = []
    for part in _HEADING.split(_COMMENT.sub("", template)):
        heading, _, rest = part.partition("\n")
        fitting = [name for name in left if _HEADING.match(part) and re.search(known[name]["fits"], heading)]
        if fitting:
            part = "\n\n".join(filter(None, (heading, left.pop(fitting[0]), rest.strip())))
        parts.append(part.strip())
    added = {name: f"## {known[name]['heading']}\n\n{text}" for name, text in left.items()}
    return "\n\n".join(filter(None, [added.pop("change", ""), *parts, *added.values()]))


async def _template(run: RunContext) -> str:
    await run.snapshots.ensure()
    git = run.snapshots.git
    settings = catalog.table("delivery")["pull_request"]
    base = run.definition.source.base
    for path in await git.paths("ls-tree", "-z", "--name-only", base, "--", *settings["template_folders"]):
        if re.search(settings["template_name"], path):
            content = (await git.run("cat-file", "blob", f"{base}:{path}", limit=limits.PULL_TEMPLATE)).stdout
            return text_of(content)
    return ""
