"""What differs between engines, and whose key pays."""

import json
from pathlib import Path

import anthropic
import pytest

import towpath
from tests.support import programs
from tests.support.world import Gate
from towpath.activities.connections.clients import Clients
from towpath.activities.runtime.settings import WorkerSettings
from towpath.testing import Failure, call, in_turn, say


@pytest.mark.parametrize(
    ("settings", "options", "named"),
    [
        ("engine: gemini, model: priced, requires: [steering]", {}, "`requires: steering`"),
        ("engine: gemini, model: priced, requires: [turn_forks]", {}, "`requires: turn_forks`"),
        ("engine: gemini, model: priced, tools: [tracker]", {}, "`tools`"),
        ("engine: claude-code, delegates: [investigator]", {}, "`delegates`"),
        ("engine: openai, connection: unsized, model: priced", {}, "`context_window`"),
        ("tools: [camera]", {}, "refuse the schema of the MCP tool camera/odd"),
        ("engine: own-model", {}, "`max_cost`"),
        ("engine: own-model", {"max_cost": "unlimited", "max_tokens": 9}, "`max_tokens`"),
        ("engine: claude-code, connection: local", {}, "`connection`"),
        ("engine: openai", {}, "`model`"),
        ("engine: openai, connection: local, model: gpt-5", {}, "no known price"),
        ("engine: codx", {}, 'did you mean "codex"'),
        ("connection: nowhere", {}, "TOWPATH_CONNECTIONS"),
        ("tools: [gone]", {}, "cannot be reached"),
    ],
)
async def test_admission_refuses_what_an_engine_cannot_do_and_names_the_setting(
    world, settings, options, named
):
    with pytest.raises(towpath.Refused, match=named):
        await world.start(world.role(settings), **options)


async def test_unknown_cost_stays_unknown_and_a_success_with_no_model_work_is_a_failure(world):
    state = await world.finish(world.role("engine: own-model"), max_cost="unlimited")
    assert (state.usage.cost_usd, state.usage.lower_bound, state.attempts[0].summary) == (
        None,
        True,
        "I thought it over.",
    )
    for settings in ("engine: own-model", "engine: idler, model: priced"):
        state = await world.finish(
            world.role(settings), expect="failed", task="SAY NOTHING", max_cost="unlimited"
        )
        assert state.error.code == "no_model_work"


@pytest.mark.journey
async def test_a_program_can_ask_and_goes_on_in_the_same_session(world):
    programs.install("claude")
    world.model.on(
        "",
        in_turn(
            say("QUESTION: Which one?") + say("Then I go on."), gate := Gate(say("done")), say("done again")
        ),
    )
    state = await world.finish(world.role("engine: claude-code"), expect="waiting")
    await world.run.answer(state.waiting[0].id, "THE LEFT ONE")
    await gate.arrival()
    await world.run.steer("BE BRIEF")
    gate.open()
    assert (await world.settled(world.run)).attempts[0].turns == 3
    said = json.dumps(world.model.requests[-1].body["messages"])
    assert [said.count(text) for text in ("Which one?", "THE LEFT ONE", "BE BRIEF")] == [1, 1, 1]


async def test_a_programs_broken_streams_are_the_providers_fault(world):
    programs.install("codex")
    world.model.on("", Failure(200, "server_error"))
    state = await world.finish(world.role("engine: codex, model: priced"), expect="waiting")
    assert (state.waiting[0].kind, state.usage.model_calls) == ("provider", 4)


async def test_the_workers_own_headers_never_go_with_a_personal_key(scripted_model, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted_model.url)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"x-api-key: {scripted_model.key}")
    clients = Clients(WorkerSettings(credential_command="sh -c 'echo key-of-$0'"))
    with pytest.raises(anthropic.AuthenticationError):
        await (await clients.paid_by("anthropic", "ada")).models.list()
    await clients.close()


async def test_the_loop_keeps_its_guarantees_on_an_openai_endpoint(world):
    cut = call("write_file", path="cut", content="x").but(stop_reason="max_tokens")
    both = call("write_file", path="b", content="1") + call("read_file", path="b")
    world.model.on("", in_turn(Failure(500, "server_error"), Failure(200, None), cut), both, say("done"))
    state = await world.finish(world.role("engine: openai, connection: local, model: priced, access: write"))
    assert world.changed(state) == ["b"] and state.usage.model_calls == 5 and state.usage.lower_bound
    fork = await world.settled(await world.run.fork(at="work", turn=2, start=True))
    assert world.changed(fork) == ["b"] and fork.usage.model_calls == 1


async def test_a_personal_credential_pays_for_its_run_alone_and_never_falls_back(world):
    folder = Path(world.stack.environment["HOME"], "credentials/ada@example.test")
    world.model.keys.add(key := "sk-adas-own-key")
    world.model.on("", say("done"))
    state = await world.finish(expect="waiting", credential="ada@example.test")
    assert "it is missing" in state.waiting[0].summary

    folder.mkdir(parents=True)
    (folder / "anthropic").write_text(f"{key}\n")
    (folder / "locked").write_text("on leave")
    await (run := world.run).resume()
    assert "locked: on leave" in (await world.settled(run, "waiting")).waiting[0].summary
    assert world.model.requests == []

    (folder / "locked").unlink()
    await run.resume()
    await world.settled(run)
    await world.finish()
    programs.install("claude")
    await world.finish(world.role("engine: claude-code"), credential="ada@example.test")
    assert [one.key for one in world.model.requests] == [key, world.model.key, key]
    with pytest.raises(towpath.InvalidInput, match="must name one"):
        await run.fork(at="coder")
    stored = b"".join(
        event.SerializeToString() for history in await world.histories(run) for event in history.events
    )
    assert b"ada@example.test" in stored and key.encode() not in stored
    assert key not in json.dumps([line.text async for line in world.run.logs()])
