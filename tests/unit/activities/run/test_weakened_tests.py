import pytest

from towpath.activities.run.weakened_tests import ChangedFile, weakenings

TEST = "def test_a():\n    assert a() == 1\n"
JS = "it('adds', () => {\n  expect(add(1, 1)).toBe(2)\n})\n"


@pytest.mark.parametrize(
    ("path", "before", "after", "said"),
    [
        ("tests/test_a.py", TEST, None, "deletes"),
        ("tests/test_a.py", TEST, TEST.replace("test_a", "check_a"), "removes 1 test"),
        ("tests/test_a.py", TEST, TEST.replace("== 1", ">= 0"), "1 assertion"),
        ("tests/test_a.py", TEST, TEST.replace("assert", "# assert"), "1 assertion"),
        ("tests/test_a.py", TEST, "@pytest.mark.xfail\n" + TEST, "skips"),
        ("tests/test_a.py", TEST, TEST.replace(":\n", ":\n    return\n"), "skips"),
        ("src/a.test.js", JS, JS + "it.only('x', () => {})\n", "skips"),
        (
            "a_test.go",
            "func TestA(t *testing.T) {\n}\n",
            "func TestA(t *testing.T) {\nt.Skip()\n}\n",
            "skips",
        ),
        ("src/lib.rs", "#[test]\nfn a() {}\n", "#[test]\n#[ignore]\nfn a() {}\n", "skips"),
        ("conftest.py", None, "import os\n", "how the checks run"),
        ("scripts/ci.sh", "pytest\n", "true\n", "how the checks run"),
        (
            "package.json",
            '{"scripts": {"test": "jest"}}',
            '{"scripts": {"test": "true"}}',
            "how the checks run",
        ),
        ("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '-k a'\n", "how the checks run"),
    ],
)
def test_a_weakening_is_described(path, before, after, said):
    assert said in " ".join(weakenings([ChangedFile(path, before, after)], ["./scripts/ci.sh"]))


@pytest.mark.parametrize(
    "files",
    [
        [("tests/test_a.py", TEST, TEST + "def test_b():\n    assert b()\n")],
        [("tests/test_a.py", TEST, None), ("tests/test_b.py", None, TEST)],
        [
            (
                "tests/test_a.py",
                "from a import a\n" + TEST,
                "from a import a, b\n" + TEST.replace("\n", "\r\n"),
            )
        ],
        [("a.py", "assert x\n", "")],
        [("package.json", '{"version": "1"}', '{"version": "2"}')],
        [("README.md", "", "Use `pytest.mark.skip`.\n")],
    ],
)
def test_ordinary_work_gives_no_warning(files):
    assert weakenings([ChangedFile(*file) for file in files], ["pytest"]) == []
