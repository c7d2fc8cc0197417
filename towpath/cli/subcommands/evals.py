"""`towpath eval`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from towpath.cli import options
from towpath.cli.output import show, table, tell

if TYPE_CHECKING:
    from towpath.contracts.evals import EvalReport

evals = typer.Typer(help="Compare pipelines and models on a repository's own history.", rich_markup_mode=None)
app = typer.Typer()
app.add_typer(evals, name="eval")

EvalId = Annotated[str, typer.Argument(metavar="ID", help="The evaluation's id.")]
Page = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page with a plot.")]


@evals.command()
def init(
    repo: options.Repo = ".",
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("suite.yaml"),
    size: Annotated[int, typer.Option(help="The most tasks to find.")] = 20,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Whose history. HEAD's if left out.")
    ] = None,
    check: options.Checks = None,
    setup: options.Setup = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
    as_json: options.Json = False,
) -> None:
    """Make a suite of the commits whose tests fail without them. Exits 1 if there is none."""
    from towpath.cli.connection import reach
    from towpath.contracts.names import is_url
    from towpath.contracts.text import counted
    from towpath.language.suites import suite_text

    if out.exists() and not force:
        raise typer.BadParameter(f"{out} exists; --force replaces it.")
    _check_folder(out)
    made = reach("worker").do(
        lambda client: client.evals.init(
            repo, size=size, base=base, checks=check or None, setup=setup or None
        )
    )
    suite = made.suite
    lines = [f"Left out {counted(count, 'commit')}: {reason}." for reason, count in made.left_out.items()]
    if suite.tasks:
        where = suite.repo if is_url(suite.repo) else os.path.relpath(suite.repo, out.resolve().parent)
        out.write_text(suite_text(suite.but(repo=where)), encoding="utf-8")
        lines.append(f"Wrote {counted(len(suite.tasks), 'task')} to {out}. Next: towpath eval run {out}")
    else:
        lines.append(
            "No commit changes both the code and a test that fails without it, so nothing was written."
        )
    document = {
        "path": str(out.absolute()) if suite.tasks else None,
        "tasks": suite.tasks,
        "left_out": made.left_out,
    }
    show(document, "\n".join(lines), as_json)
    raise typer.Exit(not suite.tasks)


@evals.command()
def run(
    suite: Annotated[Path, typer.Argument(metavar="SUITE")],
    pipeline: Annotated[
        list[str] | None,
        typer.Option(help="A name or a file; repeat it for several. [default: baseline, fix]"),
    ] = None,
    model: Annotated[list[str] | None, typer.Option(help="Each pipeline runs with each of these.")] = None,
    max_cost: Annotated[
        str | None, typer.Option(metavar="USD", help="For all of its runs. [default: 25]")
    ] = None,
    max_run_cost: Annotated[
        float | None,
        typer.Option(metavar="USD", help="For each run. A quarter of the total, up to 5, if left out."),
    ] = None,
    concurrency: Annotated[int, typer.Option(help="Runs at once.")] = 2,
    id: Annotated[str | None, typer.Option(help="Starting an id again gives the same evaluation.")] = None,
    credential: options.Credential = None,
    out: Page = None,
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Run a suite for several pipelines or models, and compare them."""
    from towpath.cli.connection import reach

    cost = options.cost(max_cost)
    _check_folder(out)
    cluster = reach("worker")
    started = cluster.do(
        lambda client: client.evals.start(
            suite,
            pipelines=pipeline or ("baseline", "fix"),
            models=model or (),
            id=id,
            max_cost=cost,
            max_run_cost=max_run_cost,
            concurrency=concurrency,
            credential=credential,
        )
    )
    tell(f"Evaluation {started}; Ctrl-C detaches, and `towpath eval show {started}` looks at it again.")
    report = cluster.do(lambda client: client.evals.report(started) if detach else client.evals.wait(started))
    _show(report, out, as_json)
    raise typer.Exit(report.status == "stopped" or any(score.errors for score in report.scores))


@evals.command("show")
def show_eval(id: EvalId, out: Page = None, as_json: options.Json = False) -> None:
    """Show an evaluation's scores so far."""
    from towpath.cli.connection import reach

    _check_folder(out)
    _show(reach("servers").do(lambda client: client.evals.report(id)), out, as_json)


@evals.command()
def stop(id: EvalId, as_json: options.Json = False) -> None:
    """Cancel an evaluation and its runs."""
    from towpath.cli.connection import reach

    _show(reach("worker").do(lambda client: client.evals.stop(id)), None, as_json)


def _check_folder(out: Path | None) -> None:
    if out and (out.is_dir() or not os.access(out.absolute().parent, os.W_OK)):
        raise typer.BadParameter(f"{out} cannot be written.")


def _show(report: "EvalReport", out: Path | None, as_json: bool) -> None:
    from towpath.contracts.money import dollars
    from towpath.report.scores import render_scores, rows_of

    status = "stopped at its cap before every run was made" if report.status == "capped" else report.status
    lines = [f"{report.id}: {status}; {dollars(report.spent)} spent", "", table(rows_of(report))]
    lines += [
        f"{trial.run} is not counted: {trial.note}" for trial in report.trials if trial.outcome == "error"
    ][:5]
    if out:
        out.write_text(render_scores(report), encoding="utf-8")
        lines.append(f"Wrote {out}.")
    show(report, "\n".join(lines), as_json)
