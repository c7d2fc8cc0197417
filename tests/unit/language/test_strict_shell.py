"""A command fails when any part of it fails, and not otherwise."""

import subprocess
import sys

import pytest

from towpath.language.strict_shell import strict

MANY = f"{sys.executable} -S -c 'for n in range(200000): print(n)'"


def run(command, folder):
    return subprocess.run(
        ["bash", "-c", strict(command)], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "command",
    [
        "false\ntrue",
        "false; true",
        "! true\ntrue",
        "! echo a | grep a  # why\n# more\ntrue",
        "false && true\ntrue",
        "true && false && true > out\ntrue",
        "for n in 1 2; do ! test $n = 1; done",
        "false | cat",
        "false | cat | cat\ntrue",
        "false 2>&1 | tee log && echo fine",
        "(false; true) | cat",
        "f() { false; true; }\nf | cat",
        "false | head -1",
        "(seq 200000; exit 3) | head -1",
        "sh -c 'seq 200000; exit 3' | grep -q 5",
        "seq 3 | grep -q 5",
        "! seq 200000 | grep -q 5",
        "! yes | grep -q y\ntrue",
        'false\necho "it gave $?"',
        "false\nstatus=$?\necho done\nexit $status",
        "cat <<END | false\na\nEND\ntrue",
        "if then",
    ],
)
def test_it_fails(command, tmp_path):
    assert run(command, tmp_path).returncode != 0


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("seq 200000 | head -1", "1\n"),
        ("yes | head -1\necho on", "y\non\n"),
        ("yes | tr y n | head -1 && echo on", "n\non\n"),
        (f"{MANY} | head -1", "0\n"),
        (f"A=1 {MANY} 2>&1 | grep -q 5", ""),
        ("for n in $(seq 30000); do echo $n; done | head -1", "1\n"),
        ('first=$(seq 200000 | head -1); echo "$first"', "1\n"),
        ("if seq 200000 | grep -q 5; then echo found; fi", "found\n"),
        ("seq 2 | while read n; do echo $n | grep -q 1 && continue; echo $n; done", "2\n"),
        ("! false\n! echo a | grep b\necho on", "on\n"),
        ("false || true\nfalse | cat || echo caught", "caught\n"),
        ("set +e\nfalse\n! true\necho on", "on\n"),
        ("sh -c 'exit 5'\n[ $? -eq 5 ]", ""),
        ("false | cat; test ${PIPESTATUS[0]} = 1", ""),
        ("mkdir a && cd a 2>&1 && echo é | cat\nbasename $PWD", "é\na\n"),
        ("cat <<'END' | cat\na | b\n! c && d\nEND\necho 'x | y'", "a | b\n! c && d\nx | y\n"),
        ("case b in a|b) echo b;; esac\n[[ b =~ a|b ]]\necho $((1|2))", "b\n3\n"),
        ("false && true &\nwait\necho a |\n  # why\n  cat", "a\n"),
        ("true && true\necho $LINENO", "2\n"),
    ],
)
def test_it_passes(command, printed, tmp_path):
    done = run(command, tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, printed, "")
