"""The only way into the embedded Temporal, which has no passwords: a relay that takes its owner's connections alone.

This runs as a script, in a network of its own: `relay.py TABLES PORTS SERVER...`. TABLES are descriptors of the host's
/proc/net/tcp and tcp6, and PORTS those of sockets that listen on the host. The script becomes the server, and leaves
the relay behind as its child. It imports nothing of Towpath's, so that it starts at once and stays small.
"""

import contextlib
import os
import socket
import sys
import threading
import time

_ESTABLISHED = "01"
_LOOKING = threading.Lock()


def is_the_owners(connection: socket.socket, tables: list[int]) -> bool:
    """Find the other end among the host's sockets. A closed one is listed as root's, so it must still be open."""
    host, port = connection.getpeername()
    theirs = f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
    ours = f"{int.from_bytes(socket.inet_aton('127.0.0.1'), sys.byteorder):08X}:{connection.getsockname()[1]:04X}"
    # A table that changes while it is read may leave a line out.
    for table in tables * 3:
        with _LOOKING, open(table, closefd=False) as file:
            file.seek(0)
            rows = [line.split() for line in file if theirs in line]
        for _, local, remote, state, _, _, _, uid, *_ in rows:
            if local.endswith(theirs) and remote.endswith(ours) and state == _ESTABLISHED:
                # Root could enter the server's network anyway, and WSL's own relay runs as root.
                return int(uid) in (os.getuid(), 0)
    return False


def copy(source: socket.socket, target: socket.socket) -> None:
    try:
        while data := source.recv(1 << 18):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def relay(connection: socket.socket, tables: list[int]) -> None:
    with connection, contextlib.suppress(OSError):
        if not is_the_owners(connection, tables):
            return
        with socket.create_connection(connection.getsockname()) as server:
            for end in (connection, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sending = threading.Thread(target=copy, args=(connection, server), daemon=True)
            sending.start()
            copy(server, connection)
            sending.join()


def accept(listener: socket.socket, tables: list[int]) -> None:
    while True:
        try:
            threading.Thread(target=relay, args=(listener.accept()[0], tables), daemon=True).start()
        except (OSError, RuntimeError):
            # Descriptors or threads have run out, for now.
            time.sleep(0.1)


def main() -> None:
    tables, listeners = ([int(number) for number in word.split(",")] for word in sys.argv[1:3])
    server = os.getpid()
    if os.fork():
        for descriptor in (*tables, *listeners):
            os.close(descriptor)
        os.execv(sys.argv[3], sys.argv[3:])
    for listener in listeners:
        threading.Thread(target=accept, args=(socket.socket(fileno=listener), tables), daemon=True).start()
    while os.getppid() == server:
        time.sleep(0.05)


if __name__ == "__main__":
    main()
