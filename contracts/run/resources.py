"""The part of the fold that tracks resources, such as deployments, and the detours that release them."""

from collections.abc import Sequence

from towpath.contracts.run.attempt_ids import name_of
from towpath.contracts.run.journal import Acquiring, Detoured, Finished, Goto, Hold, Leave
from towpath.contracts.run.position import Detour, Frame
from towpath.contracts.text import listing


def acquire(frame: Frame, entry: Acquiring) -> Frame:
    hold = Hold(attempt=entry.attempt, release=entry.release, wanted=bool(frame.detours))
    return frame.but(holds=frame.holds | {entry.name: hold})


def lapsed(holds: dict[str, Hold]) -> dict[str, Hold]:
    return {name: hold.but(live=False) for name, hold in holds.items()}


def begin_detour(frame: Frame, entry: Detoured) -> Frame:
    hold = frame.holds[entry.name]
    # An acquisition that is given back half done can only begin again.
    open_, failed = (one if one and one.id != hold.attempt else None for one in (frame.open, frame.failed))
    saved = Detour(
        releasing=entry.releasing,
        step=frame.step,
        workspace=frame.workspace,
        open=open_,
        left=frame.left,
        failed=failed,
    )
    return frame.but(
        step=hold.release if entry.releasing else name_of(hold.attempt),
        workspace=frame.latest,
        open=None,
        left=None,
        failed=None,
        detours=[*frame.detours, saved],
    )


def after_step(frame: Frame, entry: Finished) -> Frame:
    """Update the resources after a step has finished. A release that keeps failing is given up, so the run can end."""
    done = entry.result.outcome == "ok"
    last_try = entry.detour and isinstance(entry.route, Leave)

    def after(hold: Hold) -> Hold:
        if hold.release == name_of(entry.attempt) and (done or last_try):
            return hold.but(live=False, wanted=hold.wanted and entry.detour)
        return hold.but(wanted=True) if done and hold.attempt == entry.attempt else hold

    return frame.but(holds={name: after(hold) for name, hold in frame.holds.items()})


def end_detour(frame: Frame, entry: Finished) -> Frame:
    if isinstance(entry.route, Goto):
        return frame.but(open=None)
    *earlier, saved = frame.detours
    frame = frame.but(detours=earlier, **{name: value for name, value in saved if name != "releasing"})
    if entry.route.error and not saved.releasing:
        return frame.but(open=None, failed=saved.open, left=entry.route)
    return frame


def may_remain(names: Sequence[str]) -> list[str]:
    """Give the notice for a run that ends without having released these."""
    return [f"{listing(names)} could not be released, and may still exist"] if names else []
