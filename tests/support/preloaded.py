"""What the process that `forking.py` forks has loaded. Nothing here may start a thread."""

import gc

import openai.resources  # noqa: F401

from towpath import catalog, cli
from towpath.cli import connection, follow, render  # noqa: F401
from towpath.workers import worker

cli.commands()
worker.workflow_runner()
for name in ("cache", "credentials", "delivery", "engines", "notes", "roles", "tests"):
    catalog.table(name)
gc.freeze()
