"""`towpath init` on small projects that need no registry. `make projects` tries real ones."""

import functools
import json
import re
import signal
import subprocess
import sys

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
    assert project.checks == ["npm run build", "npm run typecheck", "npm run test"]
    assert project.known_failures == done["set_aside"] == ["tests.js::reaches (the) internet"]
    assert project.roles["coder"].network == "packages" and "(it changes tests.js)" in text
    await world.cli("init", "--repo", world.repo, "--check")


async def test_what_was_not_seen_to_work_is_only_a_comment_and_is_tried_once(world):
    package = {"scripts": {"test": "true"}, "packageManager": "pnpm@0.0.0-none"}
    world.commit({"package.json": json.dumps(package), "pnpm-lock.yaml": "", ".nvmrc": "999"})
    done = await world.cli("init", "--repo", world.repo, code=1)
    project, text = written(world)
    assert "pnpm could not be run here" in done.stdout and "pnpm could not be run here" in text
    assert (project.toolchains, project.setup, project.checks, project.roles) == ([], [], [], {})
    assert done.stderr.count("[pnpm] npm install --global") == 1


async def test_projects_in_subfolders_are_found_with_their_formatters(world):
    scripts = {"test": "node --test", "format": "sed -i 's/ *$//' *.js"}
    files = {"package.json": json.dumps({"scripts": scripts}), "a.test.js": TESTS.partition('test("reach')[0]}
    folders = ("apps/web", "my api", "examples/broken")
    world.commit({f"{folder}/{name}": text for folder in folders for name, text in files.items()})
    await world.cli("init", "--repo", world.repo)
    project, _ = written(world)
    assert project.checks == ["cd ./apps/web && npm run test", "cd './my api' && npm run test"]
    assert project.format == ["cd ./apps/web && npm run format", "cd './my api' && npm run format"]


def test_an_interrupt_keeps_what_passed_and_the_next_init_goes_on(world):
    scripts = {"build": "mkdir dist", "lint": "true", "test": "test -d dist && echo testing now && sleep 14"}
    world.commit({"package.json": json.dumps({"scripts": scripts}), ".gitignore": "dist"})
    command = [sys.executable, "-m", "towpath", "init", "--repo", world.repo]
    options = {"env": world.stack.environment, "stderr": subprocess.PIPE, "text": True}
    # A shell's background jobs, as tests may be, ignore SIGINT and pass that on.
    heeding = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, preexec_fn=heeding, **options) as first:
        next(line for line in first.stderr if re.search(r"\d+ s: testing now", line))
        first.send_signal(signal.SIGINT)
        assert "goes on from there" in first.stderr.read()
    project, text = written(world)
    assert project.checks == ["npm run build", "npm run lint"] and "Not all has been tried" in text

    (world.repo / "towpath.yaml").write_text(f"{text}# mine\n")
    assert "--force" in subprocess.run(command, **options).stderr
    (world.repo / "towpath.yaml").write_text(text)
    assert "Passed before: npm run lint" in subprocess.run(command, check=True, **options).stderr
    project, text = written(world)
    assert project.checks[2:] == ["npm run test"] and "Not all" not in text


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
