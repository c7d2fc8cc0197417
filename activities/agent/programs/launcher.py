"""Runs inside the sandbox, and becomes the program: `launcher.py FD {"argv": [...], "environment": {...}}`.

Only from in there can a port be opened on the sandbox's own loopback. It hands the listening socket out to the
worker over FD, together with the far ends of the program's stdin and stdout.
"""

import json
import os
import socket
import sys


def main(descriptor: int, plan: str) -> None:
    with socket.socket(fileno=descriptor) as channel, socket.create_server(("127.0.0.1", 0)) as listener:
        wanted = json.loads(plan.replace("{url}", f"http://127.0.0.1:{listener.getsockname()[1]}"))
        streams = [socket.socketpair(), socket.socketpair()]
        socket.send_fds(channel, [b"\0"], [listener.fileno(), *(far.fileno() for far, _ in streams)])
        for number, (_, near) in enumerate(streams):
            os.dup2(near.fileno(), number)
    os.execve(wanted["argv"][0], wanted["argv"], os.environ | wanted["environment"])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
