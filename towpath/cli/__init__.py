"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import importlib
import os
import sys
from typing import TYPE_CHECKING

from towpath import __version__
from towpath.cli.output import refuse

if TYPE_CHECKING:
    import typer


_GROUPS = (
    "run",
    "plan",
    "inspect",
    "decide",
    "go_on",
    "recover",
    "delivery",
    "chain",
    "watch",
    "record",
    "evals",
    "tenants",
    "validate",
    "catalog",
    "serve",
    "stack",
)


def commands(wanted: str = "") -> "typer.Typer":
    """Build the command line, with only the group that holds `wanted` if one does. Typer is slow to build them all."""
    import typer

    from towpath.cli import help

    groups = [importlib.import_module(f"towpath.cli.subcommands.{group}").app for group in _GROUPS]
    having = [group for group in groups if wanted in map(help.name_of, group.registered_commands)]
    app = typer.Typer(
        cls=help.Sectioned,
        help="Durable orchestration of coding agents on Temporal. To begin, run `towpath init` in a repository.",
        epilog="Exit codes: 0 done, 1 failed or cancelled, 2 refused, 3 needs a person, 4 timed out.",
        add_completion=not having,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )

    @app.callback(invoke_without_command=True)
    def root(version: bool = typer.Option(False, "--version", help="Show the version and exit.")) -> None:
        if version:
            print(f"towpath {__version__}")
            raise typer.Exit

    for group in having or groups:
        help.add_examples(group)
        app.add_typer(group)
    return app


def main() -> None:
    # Loading modules makes many objects and little garbage; at the default, a fifth of it is spent collecting.
    gc.set_threshold(500_000)
    # Pydantic would search every installed package for plugins, which could also record what it validates.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")
    import typer

    app = commands("".join(sys.argv[1:2]))
    as_json = "--json" in sys.argv
    try:
        if sys.argv[1:2] != ["run"] and sum(word.partition("=")[0] == "--repo" for word in sys.argv) > 1:
            raise typer.BadParameter("only `run` takes --repo more than once.")
        code = app(args=sys.argv[1:] or ["--help"], prog_name="towpath", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as misuse:
        message = getattr(misuse, "format_message", misuse.__str__)()
        code = refuse({"code": "usage", "message": f"{message} See `towpath --help`."}, as_json)
    except (typer.Abort, KeyboardInterrupt):
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except Exception as error:
        from towpath.contracts.errors import InvalidFile, TowpathError, Unconfirmed, WaitTimeout

        if not isinstance(error, TowpathError):
            raise
        if isinstance(error, InvalidFile):
            problems = {"problems": [one.model_dump() for one in error.problems]}
        else:
            problems = {}
        asked = {"request_id": error.request_id} if isinstance(error, Unconfirmed) else {}
        code = refuse({"code": error.code, "message": error.message, **problems, **asked}, as_json)
        code = 4 if isinstance(error, WaitTimeout) else code
    gc.freeze()
    sys.exit(code or 0)
