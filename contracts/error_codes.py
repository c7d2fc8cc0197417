"""What to do about each way that a run can fail. `{id}` stands for the run."""

from towpath.contracts.errors import Error

_RESUME = "towpath resume {id}"
_REDIRECT = (
    "read `towpath logs {id}`, then `towpath fork {id} --at STEP --message TEXT --start` with what it missed"
)
_RESTART = "a run keeps the pipeline that it began with, so correct that and start another"
_REMEDIES = {
    **dict.fromkeys(
        ("repeated_snapshot", "repeated_failure", "repeated_rejection", "loop_stopped"), _REDIRECT
    ),
    **dict.fromkeys(("template_error", "invalid_input", "not_provided", "not_published"), _RESTART),
    "blocked": f"clear what blocks it, then `{_RESUME}`",
    "rejected": f"`{_RESUME}` asks again; `towpath fork {{id}} --at STEP --message TEXT` tries another way",
    "provider_refused": f"check the role's model and the worker's connection, then `{_RESUME}`",
    "internal_error": f"see the worker's log, then `{_RESUME}`",
    **dict.fromkeys(
        ("push_rejected", "branch_moved", "forge_refused", "store_failed"),
        f"put that right, then `{_RESUME}`",
    ),
}


def remedy_for(run: str, error: Error) -> str:
    return _REMEDIES.get(
        error.code, f"see `towpath logs {{id}}`; `{_RESUME}` goes on from where it failed"
    ).format(id=run)
