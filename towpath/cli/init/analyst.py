"""Having a model draft what cannot be detected."""

from pathlib import Path
from typing import Any

from towpath import catalog
from towpath.cli.init.project_text import COMMENTS
from towpath.cli.output import tell
from towpath.contracts.errors import InvalidInput, Refused
from towpath.contracts.pipeline.project import Recipe

_ANALYST = "agent:environment-analyst"


def drafted_fields(root: Path, analysis: str | None) -> dict[str, Any]:
    from towpath.cli.connection import reach
    from towpath.client import Client

    async def work(client: Client) -> Any:
        task = catalog.note("analyse")
        if analysis:
            run = client.get(analysis)
        else:
            run = await client.start(_ANALYST, repo=root, task=task, setup=[])
        tell(f"Waiting for the analyst, run {run.id}.")
        state = await run.wait()
        if state.pipeline != _ANALYST:
            raise InvalidInput(f"run {run.id} is no run of {_ANALYST}")
        if state.status != "succeeded":
            raise Refused(
                f"the analyst's run is {state.status}; see `towpath show {run.id}`, then use --analysis {run.id}"
            )
        return (await run.output()).output

    draft = reach("worker").do(work, narrated=True)
    tell(f"The analyst says: {draft.get('summary')}")
    return {key: draft[key] for key in (*COMMENTS, *Recipe.model_fields) if draft.get(key)}
