"""A network that several commands share, and on which the worker can listen."""

import asyncio
import contextlib
import os
import shlex
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts.errors import Refused
from towpath.contracts.text import preview

# A socket belongs to the network in which it was made, whoever binds it later.
_MAKE_SOCKET = (
    "import socket, sys; made = socket.socket(); "
    "socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b'.'], [made.fileno()])"
)


@dataclass(frozen=True)
class Loopback:
    id: str = ""
    """What `CommandSpec.loopback` takes. It is empty for the host's own network."""
    has_route: bool = True
    """Whether commands there reach the outside without a proxy."""
    enter: str | None = ""
    """The words that make a program of the worker's run in this network, or None if nothing can."""

    async def listen(self, port: int = 0) -> socket.socket:
        listener = await self._socket() if self.id else socket.socket()
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("127.0.0.1", port))
        except OSError:
            listener.close()
            raise
        return listener

    async def _socket(self) -> socket.socket:
        if self.enter is None:
            raise Refused(
                "the worker cannot enter its containers' network, as `network: packages` needs; "
                "that takes Linux, with rootless podman or a worker that is root",
                "no_sandbox",
            )
        ours, theirs = socket.socketpair()
        with ours, theirs:
            maker = await asyncio.create_subprocess_exec(
                *shlex.split(self.enter),
                *(sys.executable, "-I", "-S", "-c", _MAKE_SOCKET, str(theirs.fileno())),
                pass_fds=[theirs.fileno()],
                stderr=asyncio.subprocess.PIPE,
            )
            _, complaint = await maker.communicate()
            if maker.returncode:
                raise Refused(
                    f"a run's network cannot be entered: {preview(as_text(complaint))}", "no_sandbox"
                )
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


@contextlib.contextmanager
def entrance_to(pid: int) -> Iterator[str]:
    """Hold a process's network open, and give `Loopback.enter` for it. The process need not live on."""
    with contextlib.ExitStack() as cleanup:
        words = ["nsenter", "--preserve-credentials"]
        for kind in ("user", "net"):
            descriptor = os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)
            cleanup.callback(os.close, descriptor)
            if os.fstat(descriptor).st_ino != os.stat(f"/proc/self/ns/{kind}").st_ino:
                words.append(f"--{kind}=/proc/{os.getpid()}/fd/{descriptor}")
        yield shlex.join(words)


@contextlib.asynccontextmanager
async def holder(*argv: str) -> AsyncIterator[int]:
    """Run a shell through `argv`, until the block or the worker ends. Gives the shell's id, as it sees it."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *argv, "-c", "echo $$; read -r _", stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    assert process.stdin and process.stdout and process.stderr
    try:
        line = await process.stdout.readline()
        if not line:
            complaint = preview(as_text(await process.stderr.read()), 600)
            raise Refused(f"the run's network could not be made: {complaint}", "no_sandbox")
        yield int(line)
    finally:
        process.stdin.close()
        await process.wait()
