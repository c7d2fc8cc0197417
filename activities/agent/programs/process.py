"""Running one agent program in the sandbox, until it ends or the gateway stops it."""

import asyncio
import json
import shlex
import shutil
import socket
import sys
from pathlib import Path

from towpath.activities.agent.engines import Engine
from towpath.activities.agent.programs import dialects
from towpath.activities.agent.programs.dialects import Ending, ProgramSession, Tell
from towpath.activities.agent.programs.gateway import Gateway
from towpath.activities.agent.programs.launch import Launch
from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.checkout import Checkout
from towpath.contracts import limits
from towpath.contracts.roles import Permissions
from towpath.contracts.run.agent import Stop

_TO_EXIT = 5
_LAUNCHER = Path(__file__).with_name("launcher.py")


async def run_program(
    checkout: Checkout,
    engine: Engine,
    permissions: Permissions,
    launch: Launch,
    gateway: Gateway,
    tell: Tell,
    timeouts: Timeouts,
) -> Ending | Stop | None:
    """None means that the gateway ended the program only so that it can be told something."""
    folder = checkout.machine.sandbox.workspace_path(checkout.directory.worktree.folder)

    async def converse() -> Ending | None:
        sockets = await _handed_out(ours)
        if not sockets:
            return None
        listener, stdin, stdout = sockets
        _, writer = await asyncio.open_unix_connection(sock=stdin)
        reader, unused = await asyncio.open_unix_connection(sock=stdout, limit=32 * limits.MIB)
        try:
            async with gateway.serving(listener):
                return await _speak(ProgramSession(engine, launch.prompt, folder, reader, writer, tell))
        except ConnectionError:
            return None
        finally:
            writer.close()
            unused.close()

    ours, theirs = socket.socketpair()
    with ours, theirs:
        program = Path(shutil.which(engine.executable) or engine.executable)
        plan = json.dumps({"argv": [str(program), *launch.arguments], "environment": launch.environment})
        python = Path(sys.executable).resolve()
        command = shlex.join(
            [str(python), "-I", "-S", "-c", _LAUNCHER.read_text(), str(theirs.fileno()), plan]
        )
        shown = [Path(sys.base_prefix), *_installation(program)]
        running = asyncio.create_task(
            checkout.run(
                f"exec {command}",
                permissions,
                timeouts,
                shown=shown,
                descriptors=[theirs.fileno()],
                homes=checkout.homes() | launch.homes,
            )
        )
        running.add_done_callback(lambda _: theirs.close())
        talking = asyncio.create_task(converse())
        try:
            either: list[asyncio.Future[object]] = [talking, gateway.halt]  # type: ignore[list-item]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if gateway.halt.done():
                return gateway.halt.result()
            ending = talking.result()
            if ending:
                # The program writes the last of its session as it exits.
                await asyncio.wait([running], timeout=_TO_EXIT if engine.session else 0)
                return ending
            outcome = await running
        finally:
            running.cancel()
            talking.cancel()
            await asyncio.wait([running, talking])
    how = outcome.describe()
    if outcome.ending in ("timeout", "idle"):
        return Stop(kind="failed", code="timeout", text=f"the program was {how}")
    return Ending(f"it ended with no result ({how}): {outcome.output[-600:]}")


async def _speak(session: ProgramSession) -> Ending | None:
    if session.engine.dialect == "acp":
        from towpath.activities.agent.programs import acp_client

        return await acp_client.converse(session)
    return await (dialects.codex if session.engine.dialect == "codex" else dialects.claude_code)(session)


def _installation(program: Path) -> list[Path]:
    """List the folders that a program needs: its `node_modules`, or its virtual environment."""
    real = program.resolve()
    around = [one for one in real.parents if one.name == "node_modules" or (one / "pyvenv.cfg").exists()]
    around += [one for one in program.parents[:2] if (one / "pyvenv.cfg").exists()]
    return [*around, *(one for one in (program, real) if not any(map(one.is_relative_to, around)))]


async def _handed_out(channel: socket.socket) -> list[socket.socket]:
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(channel, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(channel)
    return [socket.socket(fileno=descriptor) for descriptor in socket.recv_fds(channel, 1, 3)[1]]
