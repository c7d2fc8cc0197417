"""Properties of routing, on a loop with a check and an approval."""

from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from towpath.contracts.money import Budget
from towpath.contracts.run import routing
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.fork_points import cut, rewind_to
from towpath.contracts.run.journal import Admitted, Begun, Finished, Result, RunInfo
from towpath.contracts.run.workspace import Snapshot, workspace_of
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
def test_a_cut_stands_just_before_its_attempt_with_that_moments_files(journal, data):
    attempt = data.draw(st.sampled_from(journal.position.attempts)).id
    shared, kept = cut(journal, attempt, None)
    position = FoldedJournal.of(list(journal.entries[:shared])).position
    assert (position.next_attempt(""), kept) == (attempt, [])
    assert rewind_to(journal, attempt).workspace == position.frames[""].workspace
