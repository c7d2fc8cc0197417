"""Properties of the pure rules."""

import subprocess
from datetime import UTC, datetime

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from towpath.contracts import names
from towpath.contracts.money import Budget, Charge, Usage, shortfall
from towpath.contracts.run import failure_signatures, routing, state_view
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.fold import fold
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.fork_points import cut, rewind_to
from towpath.contracts.run.journal import ENTRY, Admitted, Begun, Finished, Result, RunInfo
from towpath.contracts.run.position import Position
from towpath.contracts.run.workspace import Snapshot, workspace_of
from towpath.contracts.text import printable
from towpath.language.loading import load_pipeline

LOOP = load_pipeline(
    "loop",
    b"""
version: 1
id: loop
max_transitions: 40
steps:
  - {id: code, kind: agent, role: coder, retries: 1}
  - {id: check, kind: verify, next: {fail: code}}
  - {id: gate, kind: approval}
""",
)


def files(number):
    return workspace_of(Snapshot(commit=str(number), tree=str(number)))


@st.composite
def journals(draw):
    """A run of LOOP in which every outcome is drawn."""
    origin = RunInfo(definition="d", pipeline="loop", task="t", repo="r", base="b", family="run")
    start = Admitted(
        run="run",
        origin=origin,
        step="code",
        workspace=files(0),
        budget=Budget(),
        at=datetime(2030, 1, 1, tzinfo=UTC),
    )
    journal = FoldedJournal.of([start])
    while journal.position.frames[""].left is None:
        attempt = journal.position.next_attempt("")
        journal = journal.plus([Begun(attempt=attempt)])
        step = LOOP.step(path_of(attempt))
        outcome = draw(st.sampled_from(["ok", "ok", *LOOP.outcomes(step)]))
        written = files(len(journal.entries)) if step.id == "code" else journal.position.frames[""].workspace
        result = Result(outcome=outcome, workspace=written)
        route = routing.route(LOOP, journal, attempt, result)
        if isinstance(route, routing.Capped):
            route = routing.past_cap(LOOP, journal, attempt, result, draw(st.sampled_from(["again", "stop"])))
        journal = journal.plus([Finished(attempt=attempt, result=result, route=route)])
    return journal


@given(journals())
def test_every_run_ends_in_bounds_and_succeeds_only_through_its_check_and_its_gate(journal):
    attempts = journal.position.attempts
    assert len({one.id for one in attempts}) == len(attempts) <= 40
    passed = [(one.step, one.outcome) for one in attempts[-2:]] == [("check", "ok"), ("gate", "ok")]
    assert passed == (journal.position.frames[""].left.error is None)


@given(journals(), st.data())
def test_a_position_carried_through_json_at_any_entry_folds_to_the_same_end(journal, data):
    index = data.draw(st.integers(1, len(journal.entries)))
    position = Position.model_validate_json(
        FoldedJournal.of(list(journal.entries[:index])).position.model_dump_json()
    )
    for entry in journal.entries[index:]:
        position = fold(position, ENTRY.validate_json(entry.model_dump_json()))
    assert position == journal.position


@given(journals(), st.data())
def test_a_cut_stands_just_before_its_attempt_with_that_moments_files(journal, data):
    attempt = data.draw(st.sampled_from(journal.position.attempts)).id
    shared, kept = cut(journal, attempt, prepared=False)
    position = FoldedJournal.of(list(journal.entries[:shared])).position
    assert (position.next_attempt(""), kept) == (attempt, [])
    assert rewind_to(journal, attempt).workspace == position.frames[""].workspace


@given(journals())
def test_the_memo_holds_the_whole_state(journal):
    state = state_view.state_of(journal.position, Usage(model_calls=1))
    assert state_view.state_from("run", state_view.memo_of(state)) == state


@given(st.floats(0.01, 100), st.lists(st.floats(0, 10)))
def test_reservations_never_add_up_to_more_than_the_cap(cap, wishes):
    spent = 0
    for wish in wishes:
        if shortfall(Budget(max_cost=cap), Charge(cost=spent), Charge(cost=wish)) is None:
            spent += wish
    assert spent <= cap


@given(st.text("aA0._-/@{ lock", min_size=1, max_size=8) | st.just("a.lock"))
def test_an_accepted_run_id_makes_a_branch_that_git_accepts(run_id):
    try:
        names.check_run_id(run_id)
    except ValueError:
        reject()
    else:
        for one in (run_id, names.fork_id(run_id, "request")):
            assert (
                subprocess.run(["git", "check-ref-format", f"refs/heads/{names.branch_of(one)}"]).returncode
                == 0
            )


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_printable_text_holds_no_control_character(text):
    assert not any(
        (ord(one) < 32 and one not in "\n\t") or 127 <= ord(one) < 160 or one == "\u202e"
        for one in printable(text)
    )


def test_a_fingerprint_ignores_noise_but_not_the_failure():
    def output(folder, time, address, got):
        return (
            f'File "/tmp/{folder}/t.py", line {len(folder)}\n<Thing at {address}>\nassert '
            f"{got} == 6\n== 1 failed in {time} =="
        )

    assert failure_signatures.fingerprint(output("a", "0.1s", "0x7f1", 5)) == failure_signatures.fingerprint(
        output("bb", "12.3s", "0x9e2", 5)
    )
    assert failure_signatures.fingerprint(output("a", "0.1s", "0x7f1", 5)) != failure_signatures.fingerprint(
        output("a", "0.1s", "0x7f1", 4)
    )


@pytest.mark.parametrize(
    ("line", "blamed"),
    [
        ("botocore.exceptions.NoCredentialsError: Unable to locate credentials", True),
        ("npm error code E401", True),
        ("run.sh: line 3: DEPLOY_TOKEN: unbound variable", True),
        ("Error: environment variable DATABASE_URL is not set", True),
        ("KeyError: 'name'", False),
        ("E   AssertionError: assert 200 == 401", False),
        ('>       raise ValueError("API_KEY is not set")', False),
    ],
)
def test_only_the_environments_faults_are_blamed_on_it(line, blamed):
    assert (failure_signatures.environment_fault(f"collected 3 items\n{line}\n") is not None) == blamed
