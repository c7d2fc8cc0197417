"""Rendering the page."""

import asyncio
import contextlib
from datetime import UTC, datetime
from importlib.resources import files

import jinja2
from markupsafe import Markup

from towpath.contracts.error_codes import remedy_for
from towpath.contracts.errors import NotFound
from towpath.contracts.planner.rendering import as_text
from towpath.contracts.run.chain_position import FrozenChain
from towpath.contracts.state import State
from towpath.contracts.text import printable
from towpath.report import graphs, layout
from towpath.report.contents import PageBudget, gather
from towpath.report.stored_run import Differ
from towpath.store import Store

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


def render_template(name: str, **values: object) -> str:
    style = Markup((_HERE / "page.css").read_text(encoding="utf-8"))
    return _JINJA.from_string((_HERE / name).read_text(encoding="utf-8")).render(style=style, **values)


async def render_report(store: Store, state: State, head: str | None, differ: Differ | None) -> str:
    room = PageBudget()
    graph = None
    moment = await store.chains.latest(state.id)
    if moment:
        graph = graphs.of_chain((await store.facts.value(moment.position.frozen, FrozenChain)).chain, state)
        begun = [spec.run_id for spec in state.specs if spec.run_id and await store.journals.run(spec.run_id)]
        runs = [await gather(store, differ, run, None, None, room) for run in begun]
    elif await store.journals.run(state.id):
        runs = [await gather(store, differ, state.id, head, state, room)]
    else:
        raise NotFound(f"run {state.id} has not been admitted, so there is nothing to report")
    values = {
        "state": state if moment else runs[0].state,
        "chain": graph,
        "runs": runs,
        "plan": await _plan_text(store, state.plan_id),
        "now": datetime.now(UTC),
    }
    return await asyncio.to_thread(render_template, "page.html", **values)


async def _plan_text(store: Store, plan: str | None) -> str:
    # An imported run comes without its plan.
    with contextlib.suppress(NotFound):
        return as_text((await store.plans.get(plan)).plan) if plan else ""
    return ""
