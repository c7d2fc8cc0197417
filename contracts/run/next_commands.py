"""The commands with which a person goes on from a state. The terminal and Temporal's UI both show these."""

import shlex

from towpath.contracts.choices import Choice
from towpath.contracts.error_codes import remedy_for
from towpath.contracts.money import cap_named_in
from towpath.contracts.state import State, Wait
from towpath.contracts.tenants import CAP_REACHED
from towpath.contracts.text import preview

_CAP_OPTIONS = {"cost": "--max-cost USD", "tokens": "--max-tokens N", "time": "--max-time TIME"}


def commands_at(state: State, wait: Wait) -> list[str]:
    commands = []
    by = "--by NAME" if wait.approvers or wait.quorum > 1 else ""
    if wait.reason == CAP_REACHED:
        return [f"towpath tenant set {shlex.quote(state.tenant or '')} --max-cost USD"]
    for action in wait.actions:
        if action == "resume":
            commands.append(f"towpath resume {state.id} {_resume_option(wait)}".rstrip())
            continue
        offered = [shlex.quote(preview(option, 200)) for option in wait.options] if action == "answer" else []
        if wait.choice:
            free = _picks(wait.choice)
        elif action in ("approve", "reject"):
            free = [""]
        elif wait.only_options and action == "answer":
            free = []
        else:
            free = ["TEXT"]
        commands += [
            " ".join(filter(None, ("towpath", action, state.id, text, "--wait-id", wait.id, by)))
            for text in (*offered, *free)
        ]
    if wait.kind == "operator":
        commands.append(f"towpath fork {state.id} --reload --start    (once towpath.yaml is corrected)")
    return commands


def _picks(choice: Choice) -> list[str]:
    verbs = "|".join(f"{verb}:TEXT" if verb in choice.with_text else verb for verb in choice.verbs)
    one = "N" if len(choice.verbs) == 1 and not choice.with_text else f"N={verbs}"
    return [one if choice.most == 1 else f"{one} ...", *(f"{reply}:TEXT" for reply in choice.replies)]


def _resume_option(wait: Wait) -> str:
    if wait.kind == "interrupted":
        return f"--attempt {shlex.quote(wait.attempt)}"
    if wait.kind == "budget":
        return _CAP_OPTIONS[cap_named_in(wait.summary)]
    return ""


def commands_after(state: State) -> list[str]:
    if state.status == "running":
        return [f"towpath wait {state.id}", f"towpath logs {state.id} -f"]
    if state.kind == "planner" and state.plan_id and state.attempts[-1].step == "approve":
        return [f"towpath chain start {state.plan_id} --repo {shlex.quote(state.repo)}"]
    if state.kind == "planner" and state.plan_id:
        return [f"towpath plan show {state.plan_id}", f"towpath plan run {state.plan_id}"]
    if state.ended and state.status != "succeeded" and not state.attempts:
        start = {"pipeline": "run", "planner": "plan new", "chain": "chain start"}[state.kind]
        return [f"towpath {start} --help"]
    if state.status == "failed":
        # The error's remedy is shown just before, and mostly names the command.
        has_command = state.error and "`towpath " in remedy_for(state.id, state.error.code)
        return [] if has_command else [f"towpath logs {state.id}", f"towpath resume {state.id}"]
    if state.status == "cancelled":
        onward = [f"towpath fork {state.id} --start"]
        if state.kind == "pipeline":
            onward += [f"towpath continue {state.id} TEXT", f"towpath retry {state.id}"]
        return [f"towpath diff {state.id}", *onward]
    if state.waiting:
        changed = [wait for wait in state.waiting if wait.diffstat != "no changes" and wait.commit]
        diffs = [f"towpath diff {state.id} --wait-id {wait.id}" for wait in changed]
        return [*diffs, f"towpath checkout {state.id} DIR"] if diffs and state.kind == "pipeline" else diffs
    if state.kind == "planner" or (state.status == "succeeded" and not state.deliveries):
        return [f"towpath logs {state.id}"]
    undecided = any(delivery.state == "on_review" for delivery in state.deliveries)
    pull = ["pr"] if all(delivery.has_forge for delivery in state.deliveries) else []
    actions = ["merge"] if state.kind == "chain" else ["merge", *pull, "discard"]
    decisions = [f"towpath delivery {action} {state.id}" for action in actions if undecided]
    if state.kind == "pipeline" and any(one.state in ("on_review", "pr_open") for one in state.deliveries):
        decisions.append(f"towpath continue {state.id} TEXT")
    return [f"towpath diff {state.id}", *decisions] if state.base else []
