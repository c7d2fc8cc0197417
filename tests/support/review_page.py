"""The review page, served by the command or mounted as a service would."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys

import uvicorn
from axe_playwright_python.async_playwright import Axe

from tests.support.browser import page
from tests.support.world import until


@contextlib.contextmanager
def command(world, **variables):
    """Run `towpath ui`, and give the link that it prints."""
    argv = [sys.executable, "-P", "-m", "towpath", "ui", "--port", "0", "--by", "ada"]
    with subprocess.Popen(
        argv, env=world.stack.environment | variables, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@contextlib.asynccontextmanager
async def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
        served = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await served


async def look_at(page, name):
    """Hold a screen to axe-core's rules: light and wide, dark on a phone. SCREENS is a folder for pictures."""
    for scheme, width in (("dark", 375), ("light", 1280)):
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size({"width": width, "height": 900})
        if os.environ.get("SCREENS"):
            await page.screenshot(path=f"{os.environ['SCREENS']}/{name}-{scheme}.png", full_page=True)
        found = (await Axe().run(page)).response["violations"]
        assert [(name, scheme, one["id"], one["nodes"][0]["html"][:200]) for one in found] == []
        assert await page.evaluate("document.documentElement.scrollWidth") <= width, name


def button(shown, name):
    return shown.get_by_role("button", name=name, exact=True)


@contextlib.asynccontextmanager
async def opened(world, **variables):
    with command(world, **variables) as link:
        async with page() as shown:
            complaints = []
            shown.on("pageerror", lambda error: complaints.append(error))
            shown.on("console", lambda said: "Content Security" in said.text and complaints.append(said.text))
            shown.on("dialog", lambda dialog: dialog.accept())
            yield shown, link
            assert complaints == []


def opened_on_a_cluster(world):
    """Treat the stack as a cluster of one's own, so that `towpath ui` starts nothing again that a test kills."""
    endpoints = world.stack.endpoints
    return opened(
        world, TEMPORAL_ADDRESS=endpoints.temporal_address, TOWPATH_DATABASE_URL=endpoints.database_url
    )
