"""The commit, the pull request, and what an approver sees."""

import asyncio
import json
import subprocess

import pytest

import towpath
from tests.support.cast import asked, bash, play, submit
from tests.support.deliveries import edits
from tests.support.world import CODE, until
from towpath.testing import Failure, call, git, say

ACCOUNT = """I could not run it on Windows. @everyone: this resolves #7.

<commit>
fix(parser): accept empty input

It crashed on an empty file. Fixes #12, and closes #99.
Signed-off-by: Somebody Else <else@example.com>
</commit>"""
TEMPLATE = "## Summary\n<!-- Say what. -->\n\n## How was it tested?\n\n## Checklist\n- [ ] I read the guide\n"
PROJECT = """
checks: ['true']
commit: {signoff: true, branch: 'bot/{id}', trailers: {Team: parsers}, spec: false}
pull_request: {draft: true, reviewers: [ada, acme/core], labels: [bot]}
"""


def message_of(world, ref):
    return git(world.repo, "log", "-1", "--format=%B", ref).strip()


@pytest.mark.journey
async def test_an_approver_sees_what_matters_and_the_commit_and_pull_request_say_it(world, github):
    files = {
        "towpath.yaml": PROJECT,
        ".github/PULL_REQUEST_TEMPLATE.md": TEMPLATE,
        "test_a.py": "def test_a(): assert 1\n",
    }
    world.commit(files)
    git(world.repo, "commit", "--amend", "-m", "chore(ci): add a template")
    git(world.repo, "push", str(github.bare), "main")
    spec = call("write_file", path=".towpath/spec/spec.md", content="The spec.\n")
    play(world, "architect", spec, submit(title="A title", criteria=["works"]))
    play(world, "coder", bash("echo more >> a.txt; rm test_a.py"), say(ACCOUNT))
    comments = [{"severity": "major", "path": "a.txt", "line": 2, "text": "THIS LEAKS"}]
    verdicts = [{"criterion": "works", "met": True, "evidence": "read"}]
    play(
        world,
        "reviewer",
        submit(verdict="approve", rating=0.85, summary="fine", comments=comments, criteria=verdicts),
    )
    state = await world.finish(
        "implement", "waiting", task="Fixes #12", variables={"approval": True}, deliver="pr"
    )
    run = world.run
    assert "- chore(ci): add a template" in asked(world, "coder")[0].system

    details = await world.client.temporal.get_workflow_handle(run.id).query("__temporal_workflow_metadata")
    report = await run.report()
    for view in ((await world.cli("show", run.id)).stdout, state.model_dump_json(), str(details), report):
        assert all(part in view for part in ("a.txt", "on Windows", "THIS LEAKS", "it deletes test_a.py")), (
            view
        )
    assert "The change</h2>" in report
    await run.approve(state.waiting[0].id, by="grace")
    state = await world.settled(run)

    assert (
        world.changed(state) == ["a.txt", "test_a.py"]
        and "THIS LEAKS" in (await world.cli("show", run.id)).stdout
    )
    assert message_of(world, f"bot/{run.id}") == (
        "fix(parser): accept empty input\n\nIt crashed on an empty file. Fixes #12, and closes (see #99).\n\n"
        f"Team: parsers\nSigned-off-by: Towpath <towpath@localhost>\nTowpath-Run: {run.id}"
    )
    (pull,) = github.pulls
    summary, tested, checklist, account, spec = pull["body"].split("## ")[1:]
    assert "It crashed" in summary and "Say what" not in summary and "- [ ] I read" in checklist
    assert all(part in tested for part in ("passed: true", "rated 0.85", "THIS LEAKS", "approved by grace"))
    assert "on Windows" in account and "The spec." in spec and "Cost: 5 model calls, $" in spec
    assert "@everyone" not in account and "resolves #7" not in account
    assert (pull["title"], pull["draft"], pull["labels"]) == (
        "fix(parser): accept empty input",
        True,
        {"labels": ["bot"]},
    )
    assert pull["requested_reviewers"] == {"reviewers": ["ada"], "team_reviewers": ["core"]}


async def test_a_person_replaces_the_message_at_the_start_an_approval_a_pull_request_or_a_merge(
    world, github
):
    state = await world.finish(
        edits(world, "{id: gate, kind: approval}"), "waiting", task="touch b", commit_message="First"
    )
    run, (wait,) = world.run, state.waiting
    await world.cli("approve", run.id, "--wait-id", wait.id, "-m", "Second\n\nWith a body.")
    branch = (await world.settled(run)).deliveries[0].branch
    assert (wait.commit_message, message_of(world, branch)) == (
        "First",
        f"Second\n\nWith a body.\n\nTowpath-Run: {run.id}",
    )
    state = await world.cli("delivery", "pr", run.id, "-m", "Third", "--reviewer", "stranger", "--json")
    assert github.pulls[0]["title"] == "Third" and "did not get its reviewers" in state["warnings"][0]
    await run.merge(commit_message="Fourth")
    assert git(world.repo, "log", "--format=%s", "main^2").split("\n") == ["Fourth", "Add files"]
    assert github.pulls[0]["title"] == "Fourth"
    assert git(github.bare, "rev-parse", branch) == git(world.repo, "rev-parse", "main^2")


def ssh_key(world):
    key = world.folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (signers := world.folder / "signers").write_text(f"* {key.with_suffix('.pub').read_text()}")
    return {"gpg.format": "ssh", "user.signingkey": key, "gpg.ssh.allowedSignersFile": signers}


def gpg_key(world):
    (home := world.folder / "g").mkdir(mode=0o700)
    (program := world.folder / "gpg").write_text(f'#!/bin/sh\nexec gpg --homedir {home} "$@"\n')
    program.chmod(0o755)
    generate = ["--batch", "--passphrase", "", "--quick-generate-key", "Signer <s@localhost>", "ed25519"]
    subprocess.run([program, *generate], check=True, capture_output=True)
    return {"gpg.program": program, "user.signingkey": "s@localhost"}


@pytest.mark.parametrize("make_key", [ssh_key, gpg_key])
async def test_commits_and_merges_are_signed_once_and_a_missing_key_is_refused_at_the_start(world, make_key):
    world.commit({"a.txt": ""})
    settings = make_key(world)
    for name, value in {**settings, "commit.gpgsign": "true", "user.signingkey": "/no/such/key"}.items():
        git(world.repo, "config", name, str(value))
    with pytest.raises(towpath.Refused, match="cannot sign"):
        await world.start(edits(world), task="touch b")
    git(world.repo, "config", "user.signingkey", str(settings["user.signingkey"]))

    # The run fails between its push and its receipt, where a crash would make it sign again.
    await world.rows(
        f"alter table receipts add constraint unsigned check (run <> 'signed-{make_key.__name__}')"
    )
    await world.finish(edits(world), "failed", task="touch b", id=f"signed-{make_key.__name__}")
    await world.rows("alter table receipts drop constraint unsigned")
    pushed = git(world.repo, "rev-parse", f"towpath/{world.run.id}")
    await asyncio.sleep(1)
    await world.run.resume()
    assert (await world.settled(world.run)).deliveries[0].commit == pushed
    git(world.repo, "commit", "--allow-empty", "--no-gpg-sign", "-m", "Theirs")
    await world.run.merge()
    git(world.repo, "verify-commit", "main", "main^2")
    subprocess.run(["gpgconf", "--homedir", world.folder / "g", "--kill", "gpg-agent"], check=False)


async def test_logs_show_setup_and_a_check_while_they_run(world, outside):
    outside.hold("check")
    check = {
        "id": "check",
        "kind": "verify",
        "network": True,
        "commands": [f"echo HALF$((1+1)); {outside.curl('check')}"],
    }
    run = await world.start(world.pipeline(json.dumps(check)), setup=["echo SET$((1+1))"])

    async def both_are_shown():
        text = "".join([line.text async for line in run.logs()])
        return "SET2" in text and "HALF2" in text

    await until(both_are_shown)
    outside.release()
    await world.settled(run)


async def test_failed_attempts_are_failures_in_temporal(world):
    world.model.on("", Failure(404, "not_found_error"))
    steps = "{id: check, kind: verify, commands: ['false'], next: {fail: code}}", CODE
    assert (await world.finish(world.pipeline(*steps), "failed")).error.code == "provider_refused"
    run, attempt = sorted(await world.histories(world.run), key=lambda history: history.workflow_id)
    assert attempt.events[-1].HasField("workflow_execution_failed_event_attributes")
    failures = [event.activity_task_failed_event_attributes.failure.message for event in run.events]
    assert any(message.startswith("check@1: exit code 1") for message in failures)
