"""For testing pipelines, and services that use Towpath, with no key and no bill.

Pytest fixtures are in `towpath.testing.fixtures`.
"""

from towpath.testing.exports import play
from towpath.testing.model import ScriptedModel
from towpath.testing.repos import git, make_repo
from towpath.testing.script import Failure, Line, Reply, Request, call, in_turn, say
from towpath.testing.stack import LocalStack
from towpath.workers.replay import Replayed, histories_from_files, histories_from_server, replay

__all__ = [
    "Failure", "Line", "LocalStack", "Replayed", "Reply", "Request", "ScriptedModel", "call", "git",
    "histories_from_files", "histories_from_server", "in_turn", "make_repo", "play", "replay", "say",
]  # fmt: skip
