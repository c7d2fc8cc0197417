"""A real PgBouncer in transaction mode, before the stack's Postgres."""

import contextlib
import os
import shutil
import socket
import subprocess
from urllib.parse import parse_qs, urlsplit

from tests.support.world import until


@contextlib.asynccontextmanager
async def pgbouncer(world, database):
    """Give the URL of the database through the pooler."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "install PgBouncer, as with `apt-get install pgbouncer`"
    upstream = urlsplit(world.stack.endpoints.database_url)
    (host,) = parse_qs(upstream.query)["host"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = world.folder / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n{database} = host={host} user={upstream.username}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\nserver_login_retry = 1\n"
    )
    # Like Postgres, it refuses to run as root.
    unprivileged = ["unshare", "-U", "--map-user=1000"] if os.geteuid() == 0 else []
    process = subprocess.Popen([*unprivileged, program, "--quiet", settings])

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        await until(listening)
        yield f"postgresql://towpath@127.0.0.1:{port}/{database}"
    finally:
        process.kill()
        process.wait()
