"""The public surface is what the manual shows, and `public.txt` pins it. A line that goes needs a changelog entry."""

import inspect
import re
import typing
from pathlib import Path

import pytest
import typer.main
from pydantic import BaseModel

import towpath
from towpath import contracts, testing
from towpath.cli import commands
from towpath.client.arguments import Options
from towpath.client.chains import Chains
from towpath.client.evals import Evals
from towpath.client.plans import Plans
from towpath.client.run_view import RunView
from towpath.client.tenants import Tenants
from towpath.client.watches import Watches
from towpath.contracts import names
from towpath.workers.settings import Settings


def arguments(function):
    for one in inspect.signature(function).parameters.values():
        if one.name == "options" and "Options" in str(one.annotation):
            yield from (f"{key}=" for key in Options.__annotations__)
        elif one.name not in ("self", "cls"):
            yield one.name + "=" * (one.default is not one.empty)


def described(name, thing):
    if inspect.isfunction(thing):
        yield name, arguments(thing)
    elif typing.get_origin(thing) is typing.Literal:
        yield name, typing.get_args(thing)
    else:
        yield name, getattr(thing, "model_fields", ())
        if inspect.isclass(thing) and not issubclass(thing, BaseModel | Exception):
            inherited = vars(RunView) if thing is towpath.Run else {}
            for member, value in {**inherited, **vars(thing)}.items():
                if not member.startswith("_") or (
                    member == "__init__"
                    and thing not in (towpath.Run, Chains, Plans, Watches, Evals, Tenants)
                ):
                    yield from described(f"{name}.{member}", value)


def command_line(name, command):
    yield name, [flag for one in command.params for flag in one.opts]
    for word, inner in getattr(command, "commands", {}).items():
        yield from command_line(f"{name} {word}", inner)


def surface():
    for module in (towpath, contracts, testing):
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    yield from described("towpath.Client.chains", Chains)
    yield from described("towpath.Client.plans", Plans)
    yield from described("towpath.Client.watches", Watches)
    yield from described("towpath.Client.evals", Evals)
    yield from described("towpath.Client.tenants", Tenants)
    yield from command_line("$ towpath", typer.main.get_command(commands()))
    yield "settings", [f"TOWPATH_{name.upper()}" for name in Settings.model_fields]
    yield "workflows", names.RUN_WORKFLOWS
    yield "handlers", [value for name, value in vars(names).items() if name.endswith(("_UPDATE", "_QUERY"))]
    yield "search attributes", names.SEARCH_ATTRIBUTES


def lines():
    """A Python name is public if the manual has it in code. So is all of a command that the manual shows."""
    root = Path(__file__).parents[2]
    manual = "\n".join(page.read_text() for page in (root / "README.md", *root.glob("docs/*.md")))
    shown = set(re.findall(r"[\w-]+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))))
    found = []
    for name, members in surface():
        if name == "settings":
            members = [one for one in members if shown & {one, one.removeprefix("TOWPATH_")}]
        if "towpath" not in name or re.split("[. ]", name.removesuffix(".__init__"))[-1] in shown:
            found.append(" ".join([f"{name}:", *members]))
        elif name.startswith("towpath.contracts.") and shown.intersection(members):
            # The manual shows these fields in a command's JSON, without their model's name.
            found.append(" ".join([f"{name}:", *(one for one in members if one in shown)]))
    return sorted(found)


@pytest.mark.journey
def test_the_public_surface_is_pinned():
    assert lines() == Path(__file__).with_name("public.txt").read_text().splitlines()
