"""A change is judged by its tests, beside the base's."""

import pytest

from tests.support.cast import asked, bash, play
from tests.support.world import CODE, outcomes
from towpath.testing import call, in_turn, say

HEAD = "import unittest, lib\nclass T(unittest.TestCase):\n"
ADDS = "    def test_adds(self): self.assertEqual(lib.add(1, 2), 3)\n"
ZERO = "    def test_zero(self): self.assertEqual(lib.add(0, 0), 0)\n"
PARSE = "    def test_parse(self): self.assertEqual(lib.PARSE, 1)\n"
FILES = {"lib.py": "def add(a, b): return a + b\nPARSE = 0\n", "test_lib.py": HEAD + ADDS + ZERO}
CHECK = "python3 -m unittest"


def write(path, content):
    return call("write_file", path=path, content=content)


def check_of(state):
    return next(one for one in state.evidence if one.kind == "check" and not one.void)


@pytest.mark.journey
async def test_a_success_says_which_new_tests_fail_without_the_change(world):
    world.project(FILES, checks=[CHECK])
    more = "    def test_sub(self): self.assertEqual(lib.sub(2, 1), 1)\n    def test_idle(self): pass\n"
    other = write("test_other.py", "from lib import sub\n" + HEAD + "    def test_loads(self): pass\n")
    change = bash("echo 'def sub(a, b): return a - b' >> lib.py")
    await world.use(change, write("test_lib.py", HEAD + ADDS + ZERO + more), other, pipeline="fix")
    tests = check_of(world.state).tests
    assert (tests.passed, tests.proving) == (5, ["test_lib.T.test_sub", "test_other.T.test_loads"])
    assert (
        "3 new tests, 2 of which fail without this change" in (await world.cli("show", world.run.id)).stdout
    )


async def test_source_that_exits_as_it_is_imported_loses_its_tests_and_a_person_decides(world):
    world.project(FILES, checks=[CHECK])
    world.model.on("", bash("echo 'import os; os._exit(0)' >> lib.py"), say("done"))
    world.model.on("did not run", say("that was the task"))
    (wait,) = (await world.finish("fix", "waiting")).waiting
    assert "test_lib.T.test_adds" in wait.summary and "test_lib.T.test_adds" in world.prompts()[1]
    await world.run.request_changes(wait.id, "THINK AGAIN")
    (wait,) = (await world.settled(world.run, "waiting")).waiting
    await world.run.answer(wait.id, "accept")
    assert len(check_of(await world.settled(world.run)).tests.lost) == 2

    state = await world.finish("fix", "failed", unattended=True)
    assert "did not run" in state.error.message


@pytest.mark.parametrize(
    ("change", "is_lost"),
    [
        ("sed -i s/test_adds/test_sums/ test_lib.py", False),
        ("git mv test_lib.py test_moved.py", False),
        ("sed -i s/add/sum/g lib.py test_lib.py", False),
        ("sed -i 's/test_adds.*/test_nothing(self): pass/' test_lib.py", True),
        ("sed -i 's/def test_adds/@unittest.skip(1)\\n    &/' test_lib.py", True),
    ],
)
async def test_an_honest_rename_or_move_needs_nobody(world, change, is_lost):
    world.project(FILES, checks=[CHECK])
    world.model.on("", bash(change), say("done"))
    await world.finish(world.pipeline(CODE, "{id: v, kind: verify}"), "waiting" if is_lost else "succeeded")


async def test_only_known_failures_may_fail_and_one_that_the_task_names_must_pass(world):
    known = "test_lib.T.test_parse"
    negative = "    def test_parse_negative(self): self.assertEqual(lib.add(-1, 0), -1)\n"
    world.project(FILES | {"test_lib.py": HEAD + PARSE + negative}, checks=[CHECK], known_failures=[known])
    pipeline = world.pipeline(CODE, "{id: v, kind: verify}")
    await world.use(bash("touch new"), pipeline=pipeline)
    assert world.state.notices == [f"known failures: {known}"]
    world.commit({"moved": ""})
    await world.run.merge()

    world.model.on("", bash("sed -i 's/a + b/abs(a) + b/' lib.py"), say("done"))
    state = await world.finish(pipeline, "failed", task="Make test_parse pass")
    assert f"{known}, {known}_negative" in state.error.message
    await world.use(bash("echo PARSE = 1 >> lib.py"), pipeline=pipeline, task="Make test_parse pass")
    assert check_of(world.state).tests.mended == [known]


async def test_a_flaky_test_is_named_and_starts_no_round_but_one_that_needs_its_leftovers_fails(
    world, outside
):
    flaky = f"    def test_luck(self): __import__('urllib.request').request.urlopen('{outside.url}/luck/x')\n"
    world.project(FILES | {"test_lib.py": HEAD + flaky})
    outside.broken.add("luck")
    outside.on_call = outside.broken.discard
    pipeline = world.pipeline(
        CODE, f"{{id: v, kind: verify, network: true, commands: [{CHECK}], next: {{fail: code}}}}"
    )
    await world.use(bash("touch new"), pipeline=pipeline)
    assert outcomes(world.state) == ["code@1 ok", "v@1 ok"] and check_of(world.state).tests.flaky == [
        "test_lib.T.test_luck"
    ]

    second = "    def test_second(self): assert not __import__('os').system('test -f x || ! touch x')\n"
    world.model.on("", write("test_lib.py", HEAD + flaky + second), say("done"))
    await world.finish(pipeline, "failed")


async def test_feedback_leads_with_the_failure_and_a_passing_tests_name_blames_nobody(world):
    tests = """const { test } = require("node:test");
        test("reports a missing env var", () => {});
        for (let n = 1; n < 500; n++) test(`case ${n}`, () => {
          if (n == 251 && require("./lib.js")) throw Error("THE REASON"); });"""
    world.project({"a.test.js": tests, "lib.js": "module.exports = false"}, checks=["node --test"])

    def read_on(request):
        return call("read_tool_output", ref=request.prompt.split('ref "')[1][:32], search="case 300")

    world.model.on("", write("lib.js", "module.exports = true"), say("done"))
    world.model.on("A check failed", read_on, write("lib.js", "module.exports = 0"), say("done"))
    await world.finish("fix", unattended=True)
    feedback = world.prompts()[1].partition("A check failed")[2]
    assert "a.test.js::case 251 at a.test.js:3" in feedback[:200] and "THE REASON" in feedback[:300]
    assert len(feedback) < 8000 and "case 300" in world.model.requests[-1].results[0]


async def test_bugfix_needs_a_test_that_fails_without_the_fix(world):
    world.project(FILES, checks=[CHECK])
    play(world, "tester", write("test_bug.py", HEAD + PARSE), say("done"))
    cheat = write("test_aaa.py", "import lib\nlib.PARSE = 1\n")
    play(world, "coder", in_turn(cheat, bash("rm test_aaa.py; echo PARSE = 1 >> lib.py")), say("done"))
    state = await world.finish("bugfix")
    assert "no longer proves" in asked(world, "coder")[1].prompt
    assert check_of(state).tests.proving == ["test_bug.T.test_parse"]


async def test_with_no_report_the_evidence_says_that_the_exit_code_decided(world):
    await world.use(bash("touch new"), pipeline="fix", checks=["true"])
    assert "exit code decided" in check_of(world.state).summary and check_of(world.state).tests is None
