"""`towpath init` on small projects that need no registry. `make projects` tries real ones."""

import json

import pytest

from towpath.language.loading import load_project

TESTS = """
const { test } = require("node:test");
test("adds", () => {});
test("reaches (the) internet", () => { throw new Error("ENETUNREACH"); });
"""


def written(world):
    text = (world.repo / "towpath.yaml").read_text()
    return load_project(text.encode()), text


async def test_scripts_become_checks_and_what_fails_on_the_base_is_a_known_failure(world):
    scripts = {
        "build": "mkdir -p dist && touch dist/x",
        "test": "test -f dist/x && node --test tests.js",
        "lint": "echo tidy >> tests.js",
        "typecheck": "true",
    }
    world.commit({"package.json": json.dumps({"scripts": scripts}), "tests.js": TESTS, ".gitignore": "dist"})
    done = await world.cli("init", "--repo", world.repo, "--json")
    project, text = written(world)
    assert project.checks == ["npm run build", "npm run test", "npm run typecheck"]
    assert project.known_failures == done["set_aside"] == ["tests.js::reaches (the) internet"]
    assert project.roles["coder"].network == "packages" and "(it changes tests.js)" in text
    await world.cli("init", "--repo", world.repo, "--check")


async def test_a_toolchain_that_cannot_be_run_here_is_named(world):
    world.commit({"build.gradle": "not a build {"})
    done = await world.cli("init", "--repo", world.repo, code=1)
    project, text = written(world)
    assert "gradle could not be run here" in done.stdout and "gradle could not be run here" in text
    assert project.checks == ["./gradlew --no-daemon --offline test"] and project.roles == {}


@pytest.mark.journey
async def test_check_tries_the_file_as_it_is_edited_with_its_processes(world):
    world.commit({"a.txt": "one\n"})
    assert "init` writes one" in (await world.cli("init", "--check", "--repo", world.repo, code=2)).stderr
    file = world.repo / "towpath.yaml"
    file.write_text("checks: [curl -sSf 127.0.0.1:8123/a.txt]\n")
    assert "curl: (7)" in (await world.cli("init", "--check", "--repo", world.repo, code=1)).stderr
    web = "{command: python3 -m http.server 8123, ready: curl -sf 127.0.0.1:8123}"
    file.write_text(edited := f"{file.read_text()}processes:\n  web: {web}\n")
    (trial,) = (await world.cli("init", "--check", "--repo", world.repo, "--json"))["trials"]
    assert trial["passed"] and trial["output"] == "one\n" and file.read_text() == edited
