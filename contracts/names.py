"""Names that Temporal, git and other programs know us by."""

import re

from towpath.contracts import limits
from towpath.contracts.base import digest

TASK_QUEUE = "towpath"
REVIEW_PORT = 8234

PIPELINE_WORKFLOW = "towpath.pipeline"
PLANNER_WORKFLOW = "towpath.planner"
CHAIN_WORKFLOW = "towpath.chain"
MILESTONE_WORKFLOW = "towpath.milestone"
DELIVERY_WORKFLOW = "towpath.delivery"
ATTEMPT_WORKFLOW = "towpath.attempt"
WEBHOOK_WORKFLOW = "towpath.webhook"
GC_WORKFLOW = "towpath.gc"
UPLOAD_WORKFLOW = "towpath.upload"
READ_WORKFLOW = "towpath.read"
REQUEST_WORKFLOW = "towpath.request"
WATCH_WORKFLOW = "towpath.watch"
BISECT_WORKFLOW = "towpath.bisect"
IMPORT_WORKFLOW = "towpath.import"
SUITE_WORKFLOW = "towpath.suite"
EVAL_WORKFLOW = "towpath.eval"
TENANT_WORKFLOW = "towpath.tenant"
CALL_WORKFLOW = "towpath.call"
QUEUE_WORKFLOW = "towpath.queue"
TICKET_WORKFLOW = "towpath.ticket"
RUN_WORKFLOWS = (PIPELINE_WORKFLOW, PLANNER_WORKFLOW, CHAIN_WORKFLOW)

DECIDE_UPDATE = "decide"
CONTROL_UPDATE = "control"
RESUME_UPDATE = "resume"
STEER_UPDATE = "steer"
CONFIGURE_UPDATE = "configure"
STATE_QUERY = "state"
QUEUE_QUERY = "queue"
POSITION_QUERY = "position"
CANCELLED_BY = "cancelled by "
"""How the reason of a cancellation begins, if it names a person."""
PROGRESS_SIGNAL = "progress"
STEER_SIGNAL = "steer"
YIELD_SIGNAL = "yield"
JOIN_SIGNAL = "join"
LEAVE_SIGNAL = "leave"
RESIZE_SIGNAL = "resize"
STANDING_SIGNAL = "standing"
RELEASE_SIGNAL = "release"
HAND_OVER_SIGNAL = "hand_over"
CAPS_CHANGED_SIGNAL = "caps_changed"

PIPELINE_ATTRIBUTE = "TowpathPipeline"
REPO_ATTRIBUTE = "TowpathRepo"
STATUS_ATTRIBUTE = "TowpathStatus"
WAIT_ATTRIBUTE = "TowpathWait"
ERROR_ATTRIBUTE = "TowpathError"
PARENT_ATTRIBUTE = "TowpathParent"
KIND_ATTRIBUTE = "TowpathKind"
LABELS_ATTRIBUTE = "TowpathLabels"
TENANT_ATTRIBUTE = "TowpathTenant"
NO_TENANT = "no tenant"
"""The attribute's value for a run with no tenant. A run of release 0.1.0 has no value at all."""
OTHER_WAITS_ATTRIBUTE = "TowpathOtherWaits"
"""The kinds of a run's open waits, besides that of the first."""
SEARCH_ATTRIBUTES = dict.fromkeys(
    (
        KIND_ATTRIBUTE,
        PIPELINE_ATTRIBUTE,
        REPO_ATTRIBUTE,
        STATUS_ATTRIBUTE,
        WAIT_ATTRIBUTE,
        ERROR_ATTRIBUTE,
        PARENT_ATTRIBUTE,
        TENANT_ATTRIBUTE,
    ),
    "Keyword",
) | dict.fromkeys((LABELS_ATTRIBUTE, OTHER_WAITS_ATTRIBUTE), "KeywordList")

RUN_TRAILER = "Towpath-Run"
SPEC_FOLDER = ".towpath/spec"
OUT_FOLDER = f"{SPEC_FOLDER}/out"

_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_TICK = re.compile(r"(-\d{4}-\d\d-\d\dT\d\d):(\d\d):(\d\dZ)")


def in_a_ref(run_id: str) -> str:
    """A Temporal Schedule adds the time to an id, with colons, which git takes in no name."""
    return _TICK.sub(r"\1-\2-\3", run_id)


def check_run_id(run_id: str) -> str:
    safe = _RUN_ID.fullmatch(in_a_ref(run_id)) and ".." not in run_id and not run_id.endswith((".", ".lock"))
    if not safe or len(run_id) > limits.RUN_ID:
        raise ValueError(
            f"a run id names a git branch, so it takes up to {limits.RUN_ID} letters, digits, '.', '_' and "
            "'-', starts with a letter or digit, has no '..', and does not end in '.' or '.lock'"
        )
    return run_id


def branch_of(run_id: str) -> str:
    return f"towpath/{in_a_ref(run_id)}"


def delivery_id(run_id: str) -> str:
    return f"{run_id}/delivery"


def branch_queue_id(repo: str, branch: str) -> str:
    return f"/queue/branch/{branch[:100]}/{digest(repo, branch)[:12]}"


def stack_queue_id(lowest_run: str) -> str:
    return f"/queue/stack/{lowest_run}"


def tenant_queue_id(tenant: str) -> str:
    return f"/queue/tenant/{tenant}"


def urgent_queue(task_queue: str) -> str:
    return f"{task_queue}@urgent"


def is_chain_id(chain_id: str) -> bool:
    """Tell whether an id is safe, and short enough that each spec's run can be named after it."""
    return re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,119}", in_a_ref(chain_id)) is not None


def linked_id(source: str, kind: str, request_id: str) -> str:
    """Name a fork, follow-up or retry after the first run of its line."""
    stem = re.split("-fork-|-(?:next|retry|rerun)-[0-9a-f]{12}$", source)[0][: limits.RUN_ID - 20]
    return f"{stem}-{kind}-{digest(source, request_id)[:12]}"


def is_url(repo: str) -> bool:
    """Tell a URL from a path as git does: a URL has a colon before any slash."""
    return re.match(r"[^/]+:", repo) is not None


LEARN = "learn"
"""The pipeline that is given what people have said to a repository's runs."""
