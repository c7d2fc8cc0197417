import pytest

import towpath
from tests.support.world import running, unique_sleep
from towpath.activities.workspace.sandbox.port_filter import PortFilter
from towpath.testing import call, say


def bash(command):
    return call("bash", command=command)


def connects(port):
    return bash(f"(exec 3<>/dev/tcp/127.0.0.1/{port}) 2>/dev/null && echo open || echo closed")


def role(world, settings):
    return world.pipeline(
        "{id: a, kind: agent, role: r}", head=f"unverified: true\nroles: {{r: {{prompt: Work., {settings}}}}}"
    )


@pytest.mark.journey
async def test_only_the_workspace_is_writable_and_private_folders_are_hidden(world):
    hidden = [world.repo, world.stack.home, world.stack.environment["HOME"]]
    where, seen, wrote, shadow, tools = await world.use(
        bash("pwd")
        + bash(f"ls -d {' '.join(map(str, hidden))} 2>/dev/null | wc -l")
        + bash("for d in / /usr /etc /towpath/objects .; do touch $d/x 2>/dev/null && echo $d; done")
        + bash("cat /etc/shadow 2>/dev/null | wc -c")
        + bash("python3 -c 'import ssl' && git --version")
    )
    assert [result.split("\n")[0] for result in (where, seen, wrote, shadow)] == ["/workspace", "0", ".", "0"]
    assert tools.endswith("[exit code 0]")


async def test_the_environment_is_an_allow_list_and_passed_secrets_are_masked(world):
    world.commit({"towpath.yaml": "pass_env: [REGISTRY_TOKEN]"})
    (seen,) = await world.use(bash("env; cat /proc/*/environ; echo ${#REGISTRY_TOKEN}"))
    assert "REGISTRY_TOKEN=[$REGISTRY_TOKEN]" in seen and seen.endswith("21\n[exit code 0]")
    assert "ANTHROPIC" not in seen and "UNLISTED_SECRET" not in seen
    stored = b"".join(
        [
            row["body"]
            for table in ("messages", "blobs", "journal", "effects")
            for row in await world.rows(f"select body from {table}")
        ]
    )
    histories = b"".join(
        event.SerializeToString() for history in await world.histories(world.run) for event in history.events
    )
    log = (world.stack.home / "stack/worker.log").read_bytes()
    for secret in (b"s3cr3t-registry-token", world.model.key.encode()):
        assert secret not in stored + histories + log


@pytest.mark.parametrize(
    "config", ["pass_env: [UNLISTED_SECRET]", "pass_env: [ANTHROPIC_API_KEY]", "sandbox: none"]
)
async def test_a_repository_cannot_widen_what_the_worker_allows(world, config):
    world.commit({"towpath.yaml": config})
    with pytest.raises(towpath.TowpathError, match=r"does not allow|unknown key"):
        await world.start()


async def test_the_network_is_off_unless_the_role_has_it_and_never_reaches_the_stack(world):
    model, temporal = (
        world.model.url.rpartition(":")[2],
        world.stack.endpoints.temporal_address.rpartition(":")[2],
    )
    assert (await world.use(connects(model)))[0].startswith("closed")
    results = await world.use(connects(model) + connects(temporal), pipeline=role(world, "network: true"))
    assert results[0].startswith("open")
    if await PortFilter(lambda: frozenset({1})).ruleset() is None:
        pytest.skip("this kernel has no Landlock rules for the network")
    assert results[1].startswith("closed")


async def test_file_tools_stay_inside_the_workspace_through_links_too(world):
    (outside := world.folder / "outside").mkdir()
    (outside / "secret").write_text("SECRET")
    _, inside, *refused = await world.use(
        bash(
            f"ln -s {outside} out; ln -s .. up; ln -s loop loop; ln -s /workspace/a.txt "
            f"fine; mkdir .towpath; ln -s {outside} .towpath/spec"
        )
        + call("read_file", path="fine")
        + call("read_file", path="out/secret")
        + call("read_file", path=str(outside / "secret"))
        + call("read_file", path="up/index")
        + call("read_file", path="loop")
        + call("search", pattern="SECRET", path="out")
        + call("write_file", path="out/planted", content="x")
        + call("write_file", path=".git/hooks/pre-commit", content="x")
        + bash("cat .towpath/spec/secret; rm out up fine loop")
    )
    assert inside == "1\tone" and "SECRET" not in "".join(refused)
    assert [path.name for path in outside.iterdir()] == ["secret"]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ("", []),
        ("access: write", ["a.txt", "b.txt"]),
        ("artifacts: write", [".towpath/spec/a.txt", ".towpath/spec/b.txt"]),
    ],
)
async def test_source_and_artifact_permissions_are_enforced_apart(world, settings, kept):
    *_, listed = await world.use(
        call("write_file", path="a.txt", content="x")
        + call("write_file", path=".towpath/spec/a.txt", content="x")
        + bash("echo x > b.txt; mkdir -p .towpath/spec; echo x > .towpath/spec/b.txt")
        + call("search", pattern="^x"),
        pipeline=role(world, settings),
    )
    assert [line.split(":")[0] for line in listed.split("\n") if ":" in line] == kept


async def test_with_no_sandbox_a_run_is_refused_until_the_operator_allows_it(breakable):
    world, sleep = breakable, unique_sleep()
    (broken := world.folder / "bin").mkdir()
    (broken / "bwrap").write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo bubblewrap 0.11.0 && exit\necho "bwrap: No permissions"; exit 1\n'
    )
    (broken / "bwrap").chmod(0o755)
    world.stack.environment["PATH"] = f"{broken}:{world.stack.environment['PATH']}"
    await world.up(worker=False)
    await world.up()
    with pytest.raises(towpath.Refused, match=r"No permissions.*TOWPATH_SANDBOX=none"):
        await world.start()

    world.stack.environment["TOWPATH_SANDBOX"] = "none"
    await world.up()
    world.model.on(
        "",
        bash(f"(setsid {sleep} &); echo two > a.txt; git log --format=%s; env"),
        bash("cat a.txt"),
        say("done"),
    )
    state = await world.finish(role(world, "access: read"))
    wrote, after = world.model.requests[-1].results
    assert (
        "Add files" in wrote
        and "were undone" in wrote
        and "ANTHROPIC" not in wrote
        and after.startswith("one")
    )
    assert "no sandbox" in state.notices[0] and running(sleep) == []
