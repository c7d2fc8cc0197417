"""A watch on the loopback GitHub. `test_gitea` has its crashes."""

import asyncio
import contextlib

import pytest

import towpath
from tests.support.deliveries import files_on
from tests.support.github import now
from tests.support.world import CODE, Gate, until
from towpath.testing import call, git, histories_from_server, replay, say

WRITE = call("bash", command="echo more >> a.txt")


@pytest.fixture
async def watching(world, github):
    # A watch keeps its place when it is started again, so each test has a label of its own.
    github.watched = f"towpath-{next(github.ids)}"

    async def start(pipeline="agent:coder", **options):
        return await world.client.watches.start(
            github.repo, label=github.watched, pipeline=pipeline, **options
        )

    yield start
    for watch in await world.client.watches.list():
        await world.client.watches.stop(watch.id)
    for state in await world.client.list(limit=None):
        if state.id.startswith("issue-") and not state.ended:
            await world.client.get(state.id).cancel()


def status(github, issue):
    ours = [
        one for one in github.notes.get(f"issues/{issue}/comments", []) if one["user"]["login"] == github.bot
    ]
    return "".join(one["body"] for one in ours if "towpath:status" in one["body"])


async def shows(github, issue, text):
    with contextlib.suppress(AssertionError):
        await until(lambda: text in status(github, issue))
    assert text in status(github, issue)


async def two_more_looks(github):
    def looks():
        return sum(path.endswith("/issues") for _, path, *_ in github.traffic)

    enough = looks() + 3
    await until(lambda: looks() >= enough)


@pytest.mark.journey
async def test_a_question_and_an_approval_are_asked_on_the_issue_and_only_writers_are_heard(
    world, github, watching
):
    world.model.on("", call("ask_user", question="Which colour, @team?"), WRITE, say("Done. /approve"))
    ignored = github.open_issue("By a template", by="eve", labelled_by="eve")
    issue = github.open_issue("Paint it", r"Fixes #7. \` <!-- HIDDEN --> \`", by="eve")
    github.comment(issue, "eve", "THE AUTHOR ADDS")
    github.comment(issue, "mallory", "A STRANGER ADDS")
    github.label(issue, "ada")
    watch = await watching(world.pipeline(CODE, "{id: gate, kind: approval}"))
    await shows(github, issue, "Which colour, @\u200bteam?")
    task = world.model.requests[0].prompt
    assert "THE AUTHOR ADDS" in task and "A STRANGER" not in task and "HIDDEN" not in task

    github.comment(issue, "eve", "Purple")
    # Towpath's token may be a person's own.
    github.comment(issue, github.bot, "\ufeff> Which colour?\r\n\r\nGreen\r\n")
    await shows(github, issue, "+more")
    assert "Green" in world.model.requests[1].results[0] and "Purple" not in str(
        world.model.requests[-1].body
    )

    github.comment(issue, "eve", "/approve")
    github.comment(issue, "ada", "/approve")["created_at"] = "2020-01-01T00:00:00Z"
    await shows(github, issue, "did nothing")
    approval = github.comment(issue, "ada", "/Approve")
    await shows(github, issue, "ready for review in https://github.test/acme/app/pull/1")
    approval["body"] = "/changes Something else"
    await two_more_looks(github)
    assert "Closes #102" in github.pulls[0]["body"] and "Closes #7" not in github.pulls[0]["body"]

    listed = (await world.cli("watch", "list", "--json"))["watches"]
    assert [(one["issue"], one["stage"]) for one in listed[0]["tickets"]] == [(issue, "in_review")]
    assert listed[0]["ignored"] == [ignored] and status(github, ignored) == ""
    assert len(world.model.requests) == 3 and status(github, issue).count("**Towpath") == 1
    assert any(code == 304 for *_, code, _ in github.traffic)

    github.merge(github.pulls[0], "squash")
    await shows(github, issue, "Towpath: merged")
    await world.cli("watch", "stop", watch.id)
    replayed = await replay(histories_from_server(world.client.temporal, watch.id))
    assert replayed and not any(one.divergence for one in replayed)


async def test_reviews_become_one_follow_up_ci_is_repaired_and_a_conflict_is_resolved(
    world, github, watching
):
    def says(words):
        return lambda request: words in request.prompt

    replies = '<reply to="2">Renamed.</reply><reply to="3">It is needed, @ada.</reply> All is dealt with.'
    world.model.on("", WRITE, say("done"))
    world.model.on(says("RENAME"), call("bash", command="touch reviewed"), say(replies))
    world.model.on(says("THE JOB'S LOG"), call("bash", command="touch repaired"), say("done"))
    world.model.on(says("conflict markers"), call("bash", command="echo both > a.txt"), say("done"))
    issue = github.open_issue("Add more", labelled_by="ada")
    watch = await watching("fix", checks=["test -s a.txt"])
    await shows(github, issue, "ready for review")
    branch = github.pulls[0]["head"]["ref"]

    await world.client.watches.stop(watch.id)
    github.review(1, "eve", comments=[{"path": "a.txt", "line": 1, "body": "A STRANGER"}])
    github.review(1, "bob", "PENDING", comments=[{"path": "a.txt", "line": 1, "body": "UNSENT"}])
    (first,) = github.review(
        1, "ada", "CHANGES_REQUESTED", "OVERALL", [{"path": "a.txt", "line": 2, "body": "RENAME"}]
    )
    (second,) = github.review(1, "bob", comments=[{"path": "a.txt", "line": 1, "body": "WHY"}])
    github.lose_replies = 1
    await watching("fix", checks=["test -s a.txt"])

    def answers():
        return {
            one["in_reply_to_id"]: one["body"]
            for one in github.notes["pulls/1/comments"]
            if "in_reply_to_id" in one
        }

    await until(lambda: len(answers()) == 2)
    told = world.model.requests[-1].prompt
    assert all(word in told for word in ("OVERALL", 'on="a.txt:2"', "WHY")) and "STRANGER" not in told
    assert "UNSENT" not in told
    assert answers()[first["id"]].startswith(f"Renamed.\n\nSee {git(github.bare, 'rev-parse', branch)}")
    assert answers()[second["id"]].startswith("It is needed, @\u200bada.")

    def ci(commit):
        conclusion = "success" if "repaired" in files_on(github.bare, commit) else "failure"
        app = {"slug": "github-actions"}
        return [{"id": 7, "name": "unit", "status": "completed", "conclusion": conclusion, "app": app}], []

    github.ci = ci
    await until(lambda: "repaired" in files_on(github.bare, branch))
    assert "Cleaning up" not in world.model.requests[-1].prompt

    github.push({"a.txt": "theirs\n"})
    await shows(github, issue, "up to date with main")
    github.comment(1, "ada", "/merge")
    await shows(github, issue, "Towpath: merged")
    assert git(github.bare, "show", "main:a.txt") == "both" and github.issues[issue]["state"] == "closed"
    assert len(world.model.requests) == 8 and len(github.notes["pulls/1/comments"]) == 6
    assert [one["body"][:18] for one in github.notes["issues/1/comments"]] == ["All is dealt with.", "/merge"]
    assert git(github.bare, "branch", "--format=%(refname:short)").split() == ["main", branch]


async def test_caps_on_runs_and_spend_hold_and_a_label_that_is_taken_off_cancels(world, github, watching):
    held = Gate(say("done").but(usage={"output_tokens": 15_000}))
    world.model.on("", held)
    world.model.on("THIRD", WRITE, say("done"))
    first, second, third = [
        github.open_issue(title, labelled_by="ada") for title in ("FIRST", "SECOND", "THIRD")
    ]
    watch = await watching(max_runs=1, max_cost=10)
    await held.arrival()
    await shows(github, third, "waits for another run")
    assert len(world.model.requests) == 1

    github.issues[first]["labels"] = []
    await shows(github, first, "lost its label")
    await held.arrival(2)
    await watching(max_runs=5, max_cost=0.1)
    held.open()
    await shows(github, third, "cap on spend")
    await shows(github, second, "nothing was changed")
    assert (await world.client.watches.get(watch.id)).spent > 0.15

    with pytest.raises(towpath.InvalidInput, match="nonsense"):
        await watching("nonsense")
    await watching(max_cost=10)
    await shows(github, third, "ready for review")


async def test_a_strangers_text_that_changed_after_the_label_needs_the_label_again(world, github, watching):
    world.model.on("", say("done"))
    issue = github.open_issue("Harmless", by="eve", labelled_by="ada")
    await asyncio.sleep(2.1)
    github.edit_issue(issue, "Not harmless")
    github.comment(issue, "eve", "Hiding the edit")
    github.events[issue].append(
        {"id": 1, "event": "mentioned", "actor": {"login": "ada"}, "created_at": now()}
    )
    await watching()
    await shows(github, issue, "has changed since it was labelled")
    await two_more_looks(github)
    assert world.model.requests == []

    github.answer_first = lambda method, path: (502, {}) if path == "issues" else None
    github.label(issue, "ada")
    await two_more_looks(github)
    assert "502" in (await world.cli("watch", "list")).stdout
    github.answer_first = lambda *_: None
    await shows(github, issue, "nothing was changed")


async def test_a_watch_that_could_not_work_is_refused(world, github, watching):
    start = ("watch", "start", "--label", "towpath", "--json", "--repo")
    assert "URL" in (await world.cli(*start, world.repo, code=2))["error"]["message"]
    assert "--check" in (await world.cli(*start, github.repo, code=2))["error"]["message"]
    assert (await world.cli("watch", "stop", "watch-none", "--json", code=2))["error"]["code"] == "not_found"
    assert (await world.cli("watch", "list")).stdout == "Nothing is watched.\n"


async def test_what_people_have_stopped_stays_stopped_and_is_counted_once(world, github, watching):
    world.model.on("", WRITE, say("done"))
    issue, queued = [github.open_issue(title, labelled_by="ada") for title in ("FIRST", "SECOND")]
    pipeline = world.pipeline(CODE, "{id: gate, kind: approval}")
    watch = await watching(pipeline, max_runs=1)
    await shows(github, issue, "waiting for you")
    with github.lock:
        github.comment(queued, "ada", "/cancel")
        github.comment(issue, "ada", "/reject")
        github.comment(issue, "ada", "I will do it myself")
    await shows(github, issue, "the run failed")
    await shows(github, queued, "ada cancelled it")
    spent = (await world.client.watches.get(watch.id)).spent
    for state in ("closed", "open"):
        github.issues[issue]["state"] = state
        await two_more_looks(github)
    assert (
        0 < spent == (await world.client.watches.get(watch.id)).spent < 0.1 and len(world.model.requests) == 2
    )


async def test_a_run_that_resolves_a_conflict_can_ask_and_be_answered(world, github, watching):
    world.model.on("", WRITE, say("done"))
    resolving = (
        call("ask_user", question="Which side?"),
        call("bash", command="echo both > a.txt"),
        say("done"),
    )
    world.model.on("conflict markers", *resolving)
    issue = github.open_issue("Add more", labelled_by="ada")
    await watching()
    await shows(github, issue, "ready for review")
    github.push({"a.txt": "theirs\n"})
    await shows(github, issue, "Which side?")
    github.comment(issue, "ada", "Both")
    await shows(github, issue, "up to date with main")
    assert git(github.bare, "show", f"{github.pulls[0]['head']['ref']}:a.txt") == "both"


async def test_triage_after_the_label_does_not_stop_a_strangers_issue(world, github, watching):
    world.model.on("", say("done"))
    issue = github.open_issue("Harmless", by="eve", labelled_by="ada")
    await asyncio.sleep(2.1)
    github.events[issue].append(
        {"id": 1, "event": "assigned", "actor": {"login": "bob"}, "created_at": now()}
    )
    github.issues[issue]["updated_at"] = now()
    await watching()
    await until(lambda: world.model.requests)
    assert "has changed" not in status(github, issue)


async def test_a_watch_with_more_issues_than_a_memo_holds_keeps_them_all(world, github, watching):
    issues = [github.open_issue(f"Issue {number}", labelled_by="ada") for number in range(100)]
    watch = await watching(max_cost=0.01, max_run_cost=0.01, max_runs=1)

    async def tickets():
        return [ticket.issue for ticket in (await world.client.watches.get(watch.id)).tickets] == issues

    await until(tickets, 120)
    assert (await (await world.client.temporal.get_workflow_handle(watch.id).describe()).memo())["watch"][
        "abridged"
    ]
    await world.client.watches.stop(watch.id)
    assert len((await watching(max_cost=0.01, max_run_cost=0.01, max_runs=1)).tickets) == 100
