"""Every error code, with whether it can be retried and what to do about it. `docs/errors.md` is made from this."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ErrorCode:
    meaning: str
    remedy: str
    """What to do next. `{id}` stands for the run."""
    retryable: bool = False
    """Whether trying again may get further with nothing else changed."""
    raised_as: Literal["Refused", "InvalidInput", "Conflict", "NotFound", "Unavailable"] = "Refused"
    """The exception that the SDK raises when a worker refuses a request with this code."""


_RESUME = "see `towpath logs {id}`; `towpath resume {id}` goes on from where it failed"
_REDIRECT = "read `towpath logs {id}`, then `towpath continue {id} TEXT` with what it missed"
_RELOAD = "`towpath fork {id} --reload --start`"
_LIMIT = f"`towpath resume {{id}}` gives it as much again; or raise the limit, and {_RELOAD}"
_SETTING = f"correct the role or the pipeline, then {_RELOAD}"
_STEP = (
    "see `towpath logs {id}`. `towpath resume {id}` runs the step again; "
    f"if the step itself is wrong, correct it, and {_RELOAD}"
)
_RESTART = f"correct the pipeline, then {_RELOAD}, which keeps the work"
_FIX_AND_RESUME = "put that right, then `towpath resume {id}`"
_CORRECT = "correct the request, and send it again"
_LOOK = "see how it stands now, with `towpath show {id}`"
_WORKER = "the worker's operator must change its settings; then `towpath resume {id}`, or start again"
_AGAIN = "try again"


def _invalid(meaning: str, remedy: str = _CORRECT) -> ErrorCode:
    return ErrorCode(meaning, remedy, raised_as="InvalidInput")


ERROR_CODES = {
    # Requests that are wrong.
    "invalid_input": _invalid("An argument or a step's input is wrong", _RESTART),
    "invalid_pipeline": _invalid("The pipeline file has problems"),
    "invalid_project": _invalid("`towpath.yaml` has problems, or lacks something"),
    "invalid_chain": _invalid("The chain file has problems"),
    "invalid_export": _invalid("The file is no whole export"),
    "invalid_suite": _invalid("The suite file has problems"),
    "invalid_plan": _invalid("The plan cannot run in this repository"),
    "unknown_pipeline": _invalid("No pipeline has that name or path"),
    "unknown_base": _invalid("The base or pull request does not exist"),
    "not_a_repository": _invalid("The worker cannot read the repository"),
    "no_commits": _invalid("The repository has no commits"),
    "unknown_cut": _invalid("The run has no such attempt or turn"),
    "ambiguous_cut": _invalid("Several attempts fit that name"),
    "too_large": _invalid("A value does not fit in a Temporal payload", "shorten it, and start again"),
    "usage": _invalid("The command line is wrong", "see `towpath --help`"),
    "conflict": ErrorCode("The id was used with other arguments", "use another id", raised_as="Conflict"),
    "not_found": ErrorCode("There is no such run, plan or attempt", _CORRECT, raised_as="NotFound"),
    # Requests that cannot be carried out as things stand.
    "refused": ErrorCode("The message says why", _RESUME),
    "busy": ErrorCode("The workflow is opening or closing its history", _AGAIN, retryable=True),
    "run_ended": ErrorCode("The run has ended", _LOOK),
    "stale_wait": ErrorCode("That wait is no longer open", _LOOK),
    "wrong_action": ErrorCode("The wait takes another action", _LOOK),
    "not_approver": ErrorCode("That person may not decide here", _CORRECT),
    "already_approved": ErrorCode("That person has already approved", _LOOK),
    "branch_exists": ErrorCode("The run's branch name is taken", "rename the branch, or use another id"),
    "milestone_taken": ErrorCode("Another chain of the milestone is live", "wait for it, or cancel it"),
    "edits_conflict": ErrorCode("The run has changed the lines that were edited", "check it out again"),
    "pipeline_changed": ErrorCode("Today's pipeline lacks a step that has run", "`towpath retry {id}`"),
    "no_delivery": ErrorCode("The run has delivered nothing", _LOOK),
    "stale_delivery": ErrorCode("The delivery has been decided, moved or replaced", _LOOK),
    "merge_conflict": ErrorCode("The change conflicts with its target", "merge with `--resolve`"),
    "merge_blocked": ErrorCode(
        "The forge's rules do not let the pull request merge", "get it the reviews or checks, and merge again"
    ),
    "unpushed_commits": ErrorCode(
        "The pull request would publish commits that the forge lacks",
        "push them, or start from the forge's branch",
    ),
    "conflict_unresolved": ErrorCode("The resolving run did not succeed", "merge with `--resolve` again"),
    "checkout_in_the_way": ErrorCode(
        "Local changes block the merge", "commit or stash them, and merge again"
    ),
    # What the worker lacks.
    "not_allowed": ErrorCode("The worker does not grant what was asked for", _WORKER),
    "no_image": ErrorCode("The project's image could not be found or built", _WORKER),
    "no_sandbox": ErrorCode("No sandbox works on the worker", _WORKER),
    "missing_extra": ErrorCode("An optional dependency is not installed", _WORKER),
    "missing_program": ErrorCode("An agent program is not installed", _WORKER),
    "missing_key": ErrorCode("An API key or an encryption key is missing", _WORKER),
    "no_credential": ErrorCode("The personal credential cannot be used", _WORKER),
    "unknown_connection": ErrorCode("The worker has no such model connection", _WORKER),
    "unknown_engine": ErrorCode("The worker has no such engine", _WORKER),
    "unknown_server": ErrorCode("The worker has no such MCP server or tool", _WORKER),
    "unpriced_model": ErrorCode("The model has no known price", _WORKER),
    "engine_cannot": ErrorCode("The engine cannot do what the role asks", _CORRECT),
    "other_namespace": ErrorCode(
        "The database belongs to another Temporal namespace", "use that namespace's own"
    ),
    "no_forge": ErrorCode("The repository is on no forge that the worker knows", _WORKER),
    "no_token": ErrorCode("The worker has no token for the forge", _WORKER),
    # Steps and loops.
    "step_failed": ErrorCode("A step failed, and has no route for that", _STEP),
    "check_failed": ErrorCode("A check failed, and has no route for that", _STEP),
    "timeout": ErrorCode("A step passed its timeout", _LIMIT, retryable=True),
    "blocked": ErrorCode(
        "An agent reported a blocker",
        "clear what blocks it, then `towpath resume {id}`; or tell it more, with `towpath continue {id} TEXT`",
    ),
    "rejected": ErrorCode(
        "A person rejected the work",
        "`towpath resume {id}` asks again; `towpath continue {id} TEXT` has the agent change it",
    ),
    "repeated_snapshot": ErrorCode(
        "Files that failed a check came back unchanged",
        f"{_REDIRECT}; if the check is wrong, correct it, and {_RELOAD}",
    ),
    "repeated_failure": ErrorCode(
        "A check failed in the same way three times",
        f"{_REDIRECT}; if the check is wrong, correct it, and {_RELOAD}",
    ),
    "repeated_rejection": ErrorCode("A review rejected the same files twice", _REDIRECT),
    "loop_stopped": ErrorCode("A person stopped a loop at its cap", _REDIRECT),
    "max_visits": ErrorCode("A step used all of its visits", _LIMIT),
    "max_transitions": ErrorCode(
        "The run used all of its transitions",
        "`towpath resume {id}` gives it as many again, up to 2,000 attempts in all; past those, `towpath retry {id}`",
    ),
    "template_error": ErrorCode("A template could not be filled in", _RESTART),
    "not_provided": ErrorCode("A step needs what a skipped step provides", _RESTART),
    "not_published": ErrorCode("CI was watched before anything was published", _RESTART),
    "release_failed": ErrorCode("A step that releases something could not run", _RESUME),
    # Agents and providers.
    "max_turns": ErrorCode("The agent used all of its turns", _LIMIT, retryable=True),
    "repeated_call": ErrorCode("The agent kept making the same call", _RESUME, retryable=True),
    "invalid_output": ErrorCode("The agent's result or stored files are not valid", _RESUME, retryable=True),
    "no_progress": ErrorCode("Several replies in a row were cut off", _SETTING),
    "context_overflow": ErrorCode("The prompt alone does not fit the model's window", _SETTING),
    "model_refusal": ErrorCode("The model declined", _RESUME),
    "provider_refused": ErrorCode(
        "The provider refused the request",
        f"if the worker's connection is wrong, correct it and `towpath resume {{id}}`; else {_SETTING}",
    ),
    "program_failed": ErrorCode("An agent program failed", _RESUME),
    "no_model_work": ErrorCode("An agent program reported success and called no model", _RESUME),
    "diverged": ErrorCode(
        "A rerun went otherwise than its recording, or came to the end of it",
        "`towpath fork {id} --start` goes on from there with the model",
    ),
    "outside_effect": ErrorCode(
        "A rerun came to a step that acts outside, and has no result for these files",
        "`towpath fork {id} --start` runs that step, and goes on",
    ),
    # Plans.
    "blocker": ErrorCode("The planner reported a blocker", _RESUME),
    "no_outcome": ErrorCode("The planner gave no plan, question or blocker", _RESUME),
    "loop_error": ErrorCode("The planner's agent loop failed", _RESUME),
    "invalid_parent": ErrorCode("The plan to revise is missing, or of another project", _CORRECT),
    "save_failed": ErrorCode("The plan could not be saved", _RESUME, retryable=True),
    "folder_taken": ErrorCode("The new project's folder is no longer empty", _FIX_AND_RESUME),
    "partial": ErrorCode("Some of a plan's steps failed", _RESUME, retryable=True),
    # Git, forges and stores.
    "git_failed": ErrorCode("A git command failed on the worker", _RESUME),
    "fetch_failed": ErrorCode("A commit could not be fetched", _RESUME),
    "push_rejected": ErrorCode("The repository refused the push", _FIX_AND_RESUME),
    "signing_failed": ErrorCode("The worker cannot sign commits", _FIX_AND_RESUME),
    "branch_moved": ErrorCode(
        "The branch is not where it was expected",
        "put the branch back, and `towpath resume {id}`; or build on it, with `towpath continue {id} TEXT`",
    ),
    "nothing_delivered": ErrorCode("None of the run's changes can be delivered", _REDIRECT),
    "work_left_out": ErrorCode("An unattended run's agent made files that will not be delivered", _REDIRECT),
    "secret_in_change": ErrorCode("The change holds a secret, so it was not pushed", _REDIRECT),
    "already_delivered": ErrorCode(
        "The branch was delivered with other files",
        "`towpath fork {id} --start` delivers these files on a new branch",
    ),
    "change_withdrawn": ErrorCode("The change was taken back after it was published", _RESUME),
    "forge_refused": ErrorCode("The forge refused a request", _FIX_AND_RESUME),
    "forge_unavailable": ErrorCode("The forge is down, or limits the rate", _RESUME, retryable=True),
    "mcp_unavailable": ErrorCode("An MCP server cannot be reached", _AGAIN, retryable=True),
    "store_failed": ErrorCode("A file store failed", _FIX_AND_RESUME),
    "webhook_failed": ErrorCode("A webhook was not taken", "see the receiver's log", retryable=True),
    # Temporal, Postgres and the worker.
    "unavailable": ErrorCode("A server or worker did not answer", _RESUME, True, "Unavailable"),
    "unconfirmed": ErrorCode("No worker confirmed the request", "repeat it with its request id", True),
    "wait_timeout": ErrorCode("The caller stopped waiting, and the run goes on", "`towpath wait {id}`", True),
    "terminated": ErrorCode("The workflow was terminated in Temporal", _RESUME, retryable=True),
    "timed_out": ErrorCode("The workflow timed out in Temporal", _RESUME, retryable=True),
    "history_lost": ErrorCode("Temporal no longer has the open run", _RESUME, retryable=True),
    "internal_error": ErrorCode(
        "Towpath itself failed", "see the worker's log, then `towpath resume {id}`", retryable=True
    ),
}

_UNKNOWN = ErrorCode("A code of another release", _RESUME)


def describe_code(code: str) -> ErrorCode:
    return ERROR_CODES.get(code, _UNKNOWN)


def remedy_for(run: str, code: str) -> str:
    return describe_code(code).remedy.format(id=run)


def as_markdown() -> str:
    """Write the list for the manual, grouped by remedy."""
    by_remedy: dict[str, list[str]] = {}
    for name, code in ERROR_CODES.items():
        mark = r"\*" if code.retryable else ""
        by_remedy.setdefault(code.remedy.format(id="ID"), []).append(f"- `{name}`{mark}: {code.meaning}")
    return "\n\n".join("\n".join(codes) + f"\n\n> Remedy: {remedy}." for remedy, codes in by_remedy.items())


def ways_on(run: str, status: str) -> str:
    """Say what can be done with a run that failed or was cancelled, since its id cannot start anew."""
    ways = [
        f"`towpath continue {run} TEXT` goes on from its work",
        f"`towpath fork {run} --reload --start` does so with today's settings",
        f"`towpath retry {run}` starts afresh",
    ]
    if status == "failed":
        ways.insert(0, f"`towpath resume {run}` tries again from where it failed")
    return "; ".join(ways)
