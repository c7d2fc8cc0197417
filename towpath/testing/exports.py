"""Playing an exported run, so that an incident becomes a regression test."""

import os

from towpath.client import Client
from towpath.contracts.state import State


async def play(client: Client, export: str | os.PathLike[str], *, repo: str | os.PathLike[str]) -> State:
    """Import a run, and play its replies through today's code. Gives the rerun's state once it ends or waits.

    Its `divergence` says where it first went otherwise. No model is called, and nothing outside is acted on.
    """
    imported = await client.import_run(export, repo=repo)
    return await (await imported.rerun()).wait()
