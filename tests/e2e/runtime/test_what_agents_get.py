"""What a model is given, so that it need not find it out, and what that costs."""

import asyncio
import json

from tests.support.cast import asked, bash, play, plays_implement
from tests.support.world import CODE, Gate, until
from towpath.testing import Failure, call, git, in_turn, say


async def test_roles_start_with_what_they_would_look_for_and_a_follow_up_leads_with_its_request(world):
    world.project({"src/lib.py": "THE CODE\n"}, setup=["true the-setup"], checks=["true"])
    plays_implement(world)
    (wait,) = (await world.finish("implement", "waiting", variables={"approval": True})).waiting
    await world.run.approve(wait.id)
    await world.settled(world.run)
    architect, coder, reviewer = (asked(world, role)[0] for role in ("architect", "coder", "reviewer"))
    assert all("src/: lib.py" in one.system and "the-setup" in one.system for one in (architect, coder))
    assert "THE SPEC" in coder.prompt and "THE CODE" in coder.prompt and "THE SPEC" in reviewer.prompt
    assert "files are kept" in json.dumps(coder.body["tools"]) and "files are kept" not in json.dumps(
        reviewer.body["tools"]
    )

    (wait,) = (await world.settled(await world.run.continue_("NEW REQUEST"), "waiting")).waiting
    coder, reviewer = asked(world, "coder")[-1], asked(world, "reviewer")[-1]
    assert "NEW REQUEST" in coder.prompt[:300] and "judged on these criteria" not in coder.prompt
    assert "1. The new request is met: NEW REQUEST" in reviewer.prompt and "2 insertions" in reviewer.prompt
    assert "a verdict on 1 of the 2" in json.dumps(world.model.requests[-1].body)
    assert "NEW REQUEST" in wait.summary and "OLD TITLE" not in wait.summary


async def test_a_resolver_is_shown_the_two_sides_by_name(world):
    await world.use(bash("echo mine > a.txt"))
    world.commit({"a.txt": "theirs\n"})

    def follow_the_advice(request):
        return bash(
            "cat a.txt; "
            + "; ".join(part for part in request.prompt.split("`") if part.startswith("git diff"))
        )

    world.model.on("conflict", follow_the_advice, bash("echo both > a.txt"), say("done"))
    await world.run.merge(resolve=True)
    seen = world.model.requests[-1].results[0]
    assert all(
        text in seen for text in ("<<<<<<< the target, main", "the change, towpath/", "+theirs", "+mine")
    )


async def test_output_is_what_a_terminal_would_show_and_a_folders_rules_come_however_it_is_entered(world):
    world.commit({"web/ui/AGENTS.md": "THE RULE", "web/ui/a.js": ""})
    frames = r"for n in $(seq 3000); do printf '\r%s%%' $n; [ $n != 1500 ] || printf '\r\033[Kwarning: low\n'; done"
    drawn, edited = await world.use(bash(frames), bash("for file in w*/u*/*.js; do echo x >> $file; done"))
    assert drawn == "warning: low\n3000%\n[exit code 0]" and "THE RULE" in edited


async def test_the_same_two_calls_in_every_reply_are_warned_of_and_then_stopped(world):
    world.model.on("", call("list_files") + call("read_file", path="a.txt"))
    state = await world.finish(expect="failed")
    assert state.error.code == "repeated_call" and len(world.model.requests) == 5
    assert "or you will be stopped" in world.model.requests[-1].results[-1]


async def test_a_role_compacts_at_its_own_size(world):
    world.commit({"big": "some words on a line\n" * 800})
    reads = [call("read_file", path="big", offset=number) for number in range(1, 5)]
    world.model.on("", *reads, say("done"))
    world.model.on(lambda request: "NOTES" in request.prompt or "<hand-over>" in request.prompt, say("NOTES"))
    await world.finish(world.role("compact_at: 12000"))
    assert 2 < len(world.model.requests) <= 5 and "NOTES" in world.model.requests[-1].prompt


async def test_the_cache_is_kept_through_a_check_a_delegate_and_a_short_wait(breakable):
    world = breakable
    await world.reconfigure(TOWPATH_CACHE_REFRESH_SECONDS="1")
    world.project(roles={"coder": {"delegates": ["investigator"]}}, checks=["sleep 4"])
    gate = Gate(say("found"))
    play(world, "investigator", gate)
    ask = call("ask_user", question="Go on?")
    play(
        world,
        "coder",
        call("delegate", role="investigator", task="Look"),
        ask,
        bash("touch new"),
        say("done"),
    )

    def turns_kept():
        return [request.turn for request in world.model.cache_reads]

    run = await world.start("fix")
    await until(lambda: 1 in turns_kept())
    gate.open()
    (wait,) = (await world.settled(run, "waiting")).waiting
    await until(lambda: turns_kept().count(2) == 6)
    await asyncio.sleep(2)
    await run.answer(wait.id, "yes")
    state = await world.settled(run)
    assert turns_kept().count(2) == 6 and 4 in turns_kept() and await world.divergences(run) == []
    assert state.usage.cache_saved_usd != 0


async def test_show_and_usage_say_what_the_cache_saved_and_why_it_was_missed(world):
    missed = say("done").but(usage={"cache_read_input_tokens": 0, "cache_creation_input_tokens": 10_000})
    world.model.on("", *(bash(f"echo {number}") for number in range(6)), missed)
    await world.finish(task="a long task " * 2000, tenant=world.folder.name)
    for command in (["show", world.run.id], ["usage", "--tenant", world.folder.name]):
        said = (await world.cli(*command)).stdout
        assert "saved $0.0" in said and "missed 1 time, as the provider no longer had" in said


async def test_learn_reads_each_correction_once_and_only_its_tenants(world):
    tenant = world.folder.name
    world.project({"CLAUDE.md": "Rules\n"}, checks=["true"])
    world.model.on("", bash("date +%N >> a.txt"), say("done"))
    pipeline = world.pipeline(CODE, "{id: gate, kind: approval}")
    runs = []
    for whose, corrections in (
        ("other", ["PRIVATE"]),
        (tenant, ["USE TABS", "b"]),
        (tenant, ["c", "d", "e"]),
    ):
        runs.append(run := await world.start(pipeline, tenant=whose))
        for text in corrections:
            await run.request_changes((await world.settled(run, "waiting")).waiting[0].id, text)
        await run.approve((await world.settled(run, "waiting")).waiting[0].id)
        notices = (await world.settled(run)).notices
    assert f"towpath learn --repo {world.repo} --tenant {tenant}" in notices[-1]

    play(
        world,
        "learner",
        bash("echo Use tabs >> CLAUDE.md; echo more >> a.txt"),
        say("<commit>Use tabs</commit>"),
    )
    state = await world.cli("learn", "--repo", world.repo, "--tenant", tenant, "--json")
    (request,) = asked(world, "learner")
    assert "USE TABS" in request.prompt and runs[1].id in request.prompt and "PRIVATE" not in request.prompt
    delivery = state["deliveries"][0]
    assert delivery["state"] == "on_review"
    assert git(world.repo, "diff", "--name-only", "main", delivery["branch"]) == "CLAUDE.md"
    assert runs[1].id in git(world.repo, "log", "-1", delivery["branch"])

    again = await world.settled(await world.client.learn(repo=world.repo, tenant=tenant))
    assert again.usage.model_calls == 0 and not again.deliveries
    await world.cli("run", "learn", "--repo", world.repo, "--task", "Learn", "--deliver", "auto", code=2)


async def test_the_live_demo_runs_two_pipelines_within_its_cap_and_names_a_bad_key(world):
    plays_implement(world)
    play(world, "coder", bash("sed -i 's/total = int/total += int/' durations.py"), say("done"))
    said = (await world.cli("demo", "--live")).stdout.splitlines()
    assert [line.split()[:3] for line in said[1:3]] == [
        ["fix", "succeeded", "2"],
        ["implement", "succeeded", "5"],
    ]
    play(world, "coder", in_turn(Failure(401, "authentication_error")))
    assert "the key was refused" in (await world.cli("demo", "--live", code=3)).stdout
