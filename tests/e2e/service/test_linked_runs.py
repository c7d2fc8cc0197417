"""A linked run has its source's tenant, labels and priority, through every door."""

import sys

import httpx2
import mcp

from tests.support import review_page
from tests.support.cast import bash
from towpath.testing import say


async def test_every_door_passes_on_the_sources_marks(world):
    world.model.on("", bash("date +%N >> a.txt"), say("done"))
    marks = {"tenant": world.folder.name, "labels": {"team": "web"}, "priority": 2}
    await world.finish(**marks)
    source = world.run
    at = (await source.state()).attempts[0].id

    async def command(*arguments):
        return (await world.cli(*arguments, "--json"))["id"]

    async def page(**form):
        with review_page.command(world) as link:
            async with httpx2.AsyncClient(timeout=60, headers={"origin": link.rsplit("/", 2)[0]}) as http:
                reply = await http.post(f"{link}runs/{source.id}/act", data=form | {"nonce": form["do"]})
        return httpx2.URL(reply.headers["location"]).path.rpartition("/")[2]

    async def assistant():
        argv = ["-P", "-m", "towpath", "mcp"]
        server = mcp.StdioServerParameters(command=sys.executable, args=argv, env=world.stack.environment)
        async with mcp.Client(server) as client:
            return (await client.call_tool("fork", {"id": source.id, "at": at})).structured_content["id"]

    doors = {
        "fork": lambda: command("fork", source.id),
        "continue": lambda: command("continue", source.id, "more"),
        "retry": lambda: command("retry", source.id),
        "rerun": lambda: command("rerun", source.id),
        "run.fork": lambda: source.fork(tenant=None, labels={}),
        "run.continue_": lambda: source.continue_("more"),
        "run.retry": source.retry,
        "run.rerun": source.rerun,
        "the page's fork": lambda: page(do="repeat", at=at),
        "the page's follow-up": lambda: page(do="continue", text="more"),
        "MCP": assistant,
    }
    for name, door in doors.items():
        made = await door()
        run = world.client.get(getattr(made, "id", made))
        state = await run.wait(120)
        assert run.id != source.id and state.model_dump(include=set(marks)) == marks, name
        if not state.ended:
            await run.cancel()
