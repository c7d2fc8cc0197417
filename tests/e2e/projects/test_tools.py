"""A project's own tools: toolchains, its PATH, formatters, Maven, and the disk that they fill."""

import functools
import http.server
import shutil
import sys
import threading

import pytest

import towpath
from tests.support.cast import bash, play
from tests.support.world import until
from towpath.contracts.base import digest
from towpath.testing import say

PARENT = "<modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>parent</artifactId><version>1</version>"


async def test_a_toolchain_is_fetched_frozen_and_read_only(world):
    check = "jq --version | grep -F jq-1.7"
    world.project(toolchains=["jq=1.7"], setup=[check], checks=[check])
    found, written = await world.use(
        bash("command -v jq; date > a.txt"), bash('touch "$(command -v jq)"'), pipeline="fix"
    )
    assert "/toolchains/" in found and "Read-only file system" in written
    assert await world.rows("select 1 from blobs where position('jq ==1.7' in body) > 0")

    for wrong in ("jq=999", "no-such-package-anywhere"):
        world.project(toolchains=[wrong])
        with pytest.raises(towpath.InvalidInput, match=f"nothing that fits toolchains {wrong}"):
            await world.start()


async def test_the_operator_can_restrict_toolchains(breakable):
    await breakable.reconfigure(TOWPATH_TOOLCHAINS="nodejs,python")
    breakable.project(toolchains=["jq"])
    with pytest.raises(towpath.Refused, match="jq, which the worker's TOWPATH_TOOLCHAINS does not allow"):
        await breakable.start()


@pytest.mark.journey
async def test_the_projects_programs_come_first_and_only_the_runs_files_are_formatted(world):
    tidy = "node_modules/.bin/tidy"
    install = f"mkdir -p node_modules/.bin && echo \"sed -i 's/ *$//' *.txt\" > {tidy} && chmod +x {tidy}"
    files = {".gitignore": "node_modules\n", "old.txt": "untidy  \n"}
    world.project(files, setup=[install], format=["tidy"], checks=['test "$(cat a.txt)" = two'])
    play(world, "coder", bash("echo 'two  ' > a.txt; echo $PATH"), say("done"))
    state = await world.finish("fix")
    path = world.model.requests[-1].results[0].splitlines()[0].split(":")
    assert path[0].endswith("/node_modules/.bin") and f"{sys.prefix}/bin" not in path
    assert world.changed(state) == ["a.txt"] and len(world.model.requests) == 2


async def test_a_committed_program_cannot_stand_in_for_a_checks(world):
    world.project(checks=["grep two a.txt"])
    fake = "mkdir -p venv/bin && echo true > venv/bin/grep && chmod +x venv/bin/grep && git add -f venv"
    play(world, "coder", bash(fake), say("done"))
    await world.finish("fix", "failed")


async def test_an_ended_run_leaves_no_cache_and_its_follow_up_installs_nothing_again(world, outside):
    fetch = f"test -e ~/.cache/big/file || ({outside.curl('setup')} && touch ~/.cache/big/file)"
    world.project(setup=[fetch], setup_inputs=["towpath.yaml"], cache=["~/.cache/big"], setup_network=True)
    await world.use(bash("echo two > a.txt"))
    caches = world.stack.home / "caches" / digest(world.run.id)[:16]
    await until(lambda: not caches.exists())
    world.model.on("", bash("ls ~/.cache/big; echo three > a.txt"), say("done"))
    await world.settled(await world.run.continue_("more"))
    assert "file" in world.model.requests[-1].results[-1] and outside.seen() == ["setup"]


@pytest.mark.skipif(not shutil.which("mvn"), reason="needs Maven")
async def test_maven_downloads_through_the_proxy(world):
    served = world.folder / "repository/a/parent/1"
    served.mkdir(parents=True)
    (served / "parent-1.pom").write_text(f"<project>{PARENT}<packaging>pom</packaging></project>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=world.folder / "repository")
    with http.server.ThreadingHTTPServer(("127.0.0.3", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        start, _, parent = PARENT.partition("</modelVersion>")
        pom = f"""<project>{start}</modelVersion><parent>{parent}<relativePath/></parent><artifactId>b</artifactId>
            <repositories><repository><id>central</id><url>http://127.0.0.3:{server.server_port}</url></repository>
            </repositories></project>"""
        # Maven's own settings forbid plain HTTP.
        validate = "mvn -B -gs plain.xml -Dmaven.repo.local=$(mktemp -d) validate"
        files = {"pom.xml": pom, "plain.xml": "<settings/>"}
        world.project(files, setup=[validate], roles={"coder": {"network": "packages"}})
        (output,) = await world.use(bash(validate))
        server.shutdown()
    assert "Downloaded from central" in output and output.endswith("[exit code 0]")
