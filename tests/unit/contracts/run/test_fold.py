"""Properties of the fold and of routing, over generated pipelines with maps, components and resources."""

from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support.simulation import MAX_TRANSITIONS, runs
from towpath.contracts.money import Usage
from towpath.contracts.run import memos, state_view
from towpath.contracts.run.attempt_ids import is_within, path_of, scope_of
from towpath.contracts.run.fold import fold
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import ENTRY, Begun, Finished
from towpath.contracts.run.position import Position


def assert_ended_cleanly(run):
    attempts = run.position.attempts
    assert len({attempt.id for attempt in attempts}) == len(attempts)
    assert run.deployed == set() and run.ran_without_resource == []
    assert not any(frame.open or frame.detours for frame in run.position.frames.values())


def before(run, attempt):
    entries = list(run.journal.entries)
    return FoldedJournal.of(entries[: entries.index(Begun(attempt=attempt))]).position


@given(runs())
def test_every_run_ends_within_its_limits_and_releases_what_it_acquired(run):
    assert_ended_cleanly(run)
    work = [attempt for attempt in run.position.attempts if not attempt.step.endswith("down")]
    # Each of at most four parallel branches may have been routed before the limit was reached.
    assert len(work) <= MAX_TRANSITIONS + 4 * 3
    assert all(attempt.visit <= 4 for attempt in work if attempt.step[-2] == "s")


@given(runs())
def test_a_run_succeeds_only_past_each_of_its_top_level_steps(run):
    assume(run.position.ended.status == "succeeded")
    latest = {attempt.step: attempt.outcome for attempt in run.position.attempts}
    for step in run.pipeline.steps:
        # A person may proceed past a loop's cap, and only a step with a route can have one.
        assert latest[step.id] == step.gives[0] or step.routes


@given(runs(), st.data())
def test_a_position_carried_through_json_at_any_entry_folds_to_the_same_end(run, data):
    entries = list(run.journal.entries)
    index = data.draw(st.integers(1, len(entries)))
    position = Position.model_validate_json(FoldedJournal.of(entries[:index]).position.model_dump_json())
    for entry in entries[index:]:
        position = fold(position, ENTRY.validate_json(entry.model_dump_json()))
    assert position == run.position
    state = state_view.state_of(position, Usage(model_calls=1))
    assert memos.state_from("run", memos.MemoBuilder().whole(state)) == state


@given(runs(), st.data())
def test_a_fork_starts_at_its_attempt_with_that_moments_files_and_resources_of_its_own(run, data):
    attempt = data.draw(st.sampled_from(run.position.attempts)).id
    scope = scope_of(attempt)
    then = before(run, attempt)
    assume(not then.unwinding(scope))
    fork = run.fork(attempt)
    assert fork.position.next_attempt(scope) == attempt
    assert fork.position.frames[scope].workspace == then.frames[scope].workspace
    assert_ended_cleanly(fork.finish())


@given(runs())
def test_a_resume_never_redoes_a_branch_that_had_succeeded(run):
    assume(run.position.ended.error)
    done = [scope for scope, frame in run.position.frames.items() if frame.left and not frame.has_failed]
    known = len(run.position.attempts)
    run.lucky = True
    assert_ended_cleanly(run.resume().finish())
    for attempt in run.position.attempts[known:]:
        assert not any(is_within(attempt.scope, scope) for scope in done)


@given(runs(), st.data())
def test_a_resume_from_a_step_takes_back_the_files_and_results_since(run, data):
    assume(run.position.ended.error)
    steps = [attempt.id for attempt in run.position.attempts if not attempt.scope and attempt.step != "down"]
    attempt = data.draw(st.sampled_from(steps))
    then = before(run, attempt)
    run.resume(from_step=attempt)
    assert run.position.frames[""].step == path_of(attempt)
    assert run.position.frames[""].workspace == then.frames[""].workspace
    standing = {entry.attempt for entry in run.journal.standing() if isinstance(entry, Finished)}
    assert standing == {earlier.id for earlier in then.attempts}
    assert_ended_cleanly(run.finish())
