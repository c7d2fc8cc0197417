"""Rendering the page, and keeping it until a client has read it."""

import asyncio
import secrets
from datetime import UTC, datetime
from importlib.resources import files

import jinja2
from markupsafe import Markup

from towpath.activities.operations.report import graphs, layout
from towpath.activities.operations.report.contents import PageBudget, gather
from towpath.activities.runtime.context import WorkerContext
from towpath.contracts.error_codes import remedy_for
from towpath.contracts.errors import NotFound
from towpath.contracts.planner.rendering import as_text
from towpath.contracts.reading import Page
from towpath.contracts.run.chain_position import FrozenChain
from towpath.contracts.state import State
from towpath.contracts.text import printable

_HERE = files(__package__)
_JINJA = jinja2.Environment(
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_JINJA.globals |= {"anchor": graphs.anchor, "tone": graphs.tone, "remedy_for": remedy_for, "drawing": layout}
_JINJA.filters["zip"] = zip


async def save_report(worker: WorkerContext, state: State) -> Page:
    store = worker.store
    room = PageBudget()
    graph = None
    moment = await store.chains.latest(state.id)
    if moment:
        graph = graphs.of_chain((await store.facts.value(moment.position.frozen, FrozenChain)).chain, state)
        begun = [spec.run_id for spec in state.specs if spec.run_id and await store.journals.run(spec.run_id)]
        runs = [await gather(worker, run, None, room) for run in begun]
    elif await store.journals.run(state.id):
        runs = [await gather(worker, state.id, state, room)]
    else:
        raise NotFound(f"run {state.id} has not been admitted, so there is nothing to report")
    values = {
        "state": state if moment else runs[0].state,
        "chain": graph,
        "runs": runs,
        "plan": as_text((await store.plans.get(state.plan_id)).plan) if state.plan_id else "",
        "style": Markup((_HERE / "page.css").read_text(encoding="utf-8")),
        "now": datetime.now(UTC),
    }
    template = _JINJA.from_string((_HERE / "page.html").read_text(encoding="utf-8"))
    html = await asyncio.to_thread(template.render, values)
    name = secrets.token_hex(16)
    await store.database.row(
        "with old as (delete from reports where at < now() - interval '10 minutes')"
        " insert into reports values ($1, $2) on conflict do nothing",
        *(name, html.encode()),
    )
    return Page(report=name)
