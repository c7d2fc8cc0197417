"""`--help` leads a newcomer to every command, with an example that the command takes."""

import os
import shlex
import subprocess
import sys

import pytest
import typer.main

from towpath.cli import commands
from towpath.cli.help import EXAMPLES, SECTIONS

ROOT = typer.main.get_command(commands())


def towpath(*arguments, **variables):
    argv = [sys.executable, "-m", "towpath", *arguments]
    return subprocess.run(argv, env=os.environ | variables, capture_output=True, text=True, check=True).stdout


def test_every_command_is_under_one_heading_with_its_whole_description():
    assert sorted(" ".join(SECTIONS.values()).split()) == sorted(ROOT.commands)
    shown = towpath("--help")
    assert "--version" in shown and "..." not in shown.partition("\n")[2]
    assert towpath("--version").startswith("towpath 0.")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_shown_and_is_taken(name):
    command = ROOT
    for word in name.split():
        command = command.commands[word]
    context = command.make_context(name, shlex.split(EXAMPLES[name]))
    assert f"towpath {name} {EXAMPLES[name]}".strip() in command.get_help(context)


def test_a_shell_can_complete_a_command():
    words = {"_TOWPATH_COMPLETE": "complete_bash", "COMP_WORDS": "towpath delivery m", "COMP_CWORD": "2"}
    assert towpath(**words).split() == ["merge"]
