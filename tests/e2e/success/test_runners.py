"""Each real runner reports its tests unasked, and a known failure lets the rest of its check go on."""

import asyncio
import json
import os
import shutil
import sys

import pytest

from tests.support import programs
from towpath.cli.init.trial_copy import trial_copy
from towpath.contracts.pipeline.project import Environment
from towpath.testing import make_repo
from towpath.workers.settings import Settings

PYTEST = """\
import subprocess, sys, pytest
class TestIt:
    @pytest.mark.skip
    def test_off(self): ...
    def test_good(self):
        inner = subprocess.run([sys.executable, "-m", "pytest", "inner.py"], capture_output=True)
        assert inner.returncode == 1
    def test_bad(self):
        assert 1 == 2, "THE REASON"
"""
UNITTEST = """\
import unittest
class It(unittest.TestCase):
    def test_good(self): ...
    def test_bad(self):
        with self.subTest(n=1):
            self.fail("THE REASON")
    @unittest.skip("off")
    def test_off(self): ...
"""
SCRIPT = """\
describe("it", () => {
  it("good", () => {});
  it("bad", () => { throw new Error("THE REASON"); });
  it.skip("off", () => {});
});
"""
GO = """\
package it
import "testing"
func TestGood(t *testing.T) {}
func TestBad(t *testing.T) { t.Fatal("THE REASON") }
func TestOff(t *testing.T) { t.Skip() }
"""
RUST = '#[test] fn good() {}\n#[test] fn bad() { panic!("THE REASON") }\n#[test] #[ignore] fn off() {}\n'
PYTHON_FILES = {"tests/test_it.py": PYTEST, "inner.py": "def test_inner(): assert 0\n"}
IN_SCRIPT = "a.test.js::it > bad"


def with_npm(test, imports=""):
    return {
        "package.json": json.dumps({"scripts": {"test": f"{test} && echo THE REST"}}),
        "a.test.js": imports + SCRIPT,
    }


RUNNERS = {
    "pytest": (
        PYTHON_FILES | {"Makefile": f"test:\n\t{sys.executable} -m pytest -x tests\n\t@echo THE REST\n"},
        "make -s test",
        "tests/test_it.py::TestIt::test_bad",
    ),
    "unittest": ({"test_it.py": UNITTEST}, "python3 -m unittest && echo THE REST", "test_it.It.test_bad"),
    "node": (
        with_npm("node --test", 'const { describe, it } = require("node:test");\n'),
        "npm test",
        IN_SCRIPT,
    ),
    "mocha": (with_npm("mocha a.test.js"), "npm test", IN_SCRIPT),
    "jest": (with_npm("NODE_OPTIONS=--no-warnings jest"), "npm test", IN_SCRIPT),
    "vitest": (with_npm("vitest run --globals"), "npm test", IN_SCRIPT),
    "go": (
        {"go.mod": "module it\n", "sub/it_test.go": GO},
        "go test ./... && echo THE REST",
        "./sub::TestBad",
    ),
    "cargo": (
        {"Cargo.toml": '[package]\nname = "it"\nversion = "0.1.0"\n', "src/lib.rs": RUST},
        "cargo test --offline && echo THE REST",
        "it::bad",
    ),
}


async def checked(tmp_path, files, command, *knowns, **environment):
    """Run the command on one clone, once for each list of known failures."""
    repo = make_repo(tmp_path / "repo", files)
    settings = Settings(home=tmp_path / "home", readable=[sys.prefix, sys.base_prefix, str(programs.FOLDER)])
    async with trial_copy(settings, repo) as copy, copy.trial("test", Environment(**environment)) as trial:
        return [(await trial.check(command, known)).ran for known in knowns]


@pytest.mark.parametrize(
    "runner", [pytest.param(name, marks=[pytest.mark.journey] if name == "node" else []) for name in RUNNERS]
)
async def test_a_runner_reports_each_test(runner, tmp_path, monkeypatch):
    files, command, bad = RUNNERS[runner]
    path = await asyncio.to_thread(
        programs.path_with,
        programs.NEW_NODE if runner == "vitest" else programs.NODE,
        *([programs.GO] if runner == "go" else []),
    )
    if runner in programs.PACKAGES:
        programs.install(runner)
        path = f"{programs.executable(runner).parent}{os.pathsep}{path}"
    if runner == "cargo" and not shutil.which("cargo"):
        pytest.skip("cargo is not installed")
    monkeypatch.setenv("PATH", path)
    failed, excused = await checked(tmp_path, files, command, [], [bad])

    assert not failed.passed and failed.report, failed.outcome.output
    assert sorted(failed.report.outcomes.values()) == ["failed", "passed", "skipped"], failed.outcome.output
    assert "THE REASON" in failed.report.failures[bad].message
    output = failed.outcome.output.replace(sys.prefix, "")
    assert "THE REASON" in output and "towpath" not in output.replace(str(programs.FOLDER), "")
    assert excused.passed and excused.outcome.output.rstrip().endswith("THE REST"), excused.outcome.output
    assert excused.report.outcomes == failed.report.outcomes


async def test_pytest_reports_though_the_check_replaces_pythonpath(tmp_path):
    bad = RUNNERS["pytest"][2]
    command = f"PYTHONPATH=. {sys.executable} -m pytest tests"
    failed, excused = await checked(tmp_path, PYTHON_FILES, command, [], [bad])
    assert failed.report.having("failed") == [bad] and "xml" not in failed.outcome.output and excused.passed


async def test_a_known_failure_in_a_declared_report_excuses_only_a_check_that_ran_to_its_end(tmp_path):
    xml = '<testsuite><testcase classname="c" name="bad"><failure message="no"/></testcase></testsuite>'
    files = {"report": xml, "run.sh": "mkdir -p out; cp report out/a.xml; exit 2"}
    for number, (command, passes) in enumerate([("cd . && sh run.sh", True), ("sh run.sh\nfalse", False)]):
        (tmp_path / str(number)).mkdir()
        unknown, known = await checked(
            tmp_path / str(number), files, command, ["c::other"], ["c::bad"], reports=["out/*.xml"]
        )
        assert (unknown.passed, known.passed) == (False, passes)
