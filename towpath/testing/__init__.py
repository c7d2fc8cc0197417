"""For testing pipelines, and services that use Towpath, with no key and no bill.

Pytest fixtures are in `towpath.testing.fixtures`.
"""

from towpath.testing.model import ScriptedModel
from towpath.testing.repos import make_repo
from towpath.testing.script import Failure, Reply, Request, call, in_turn, say
from towpath.testing.stack import LocalStack
from towpath.workers.replay import Replayed, from_files, from_server, replay

__all__ = [
    "Failure", "LocalStack", "Replayed", "Reply", "Request", "ScriptedModel", "call", "from_files",
    "from_server", "in_turn", "make_repo", "replay", "say",
]  # fmt: skip
