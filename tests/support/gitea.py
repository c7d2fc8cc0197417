"""A real Gitea, from conda-forge, with a protected repository and people of different rights."""

import contextlib
import os
import socket
import subprocess
import time

import httpx2

from towpath.workers.settings import Settings
from towpath.workers.stack.binaries import Program, obtain

GITEA = Program("gitea", "gitea", "1.*", r"version (\d+\.\d+)", (1, 21))
CONFIG = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""
PEOPLE = ("acme", "bot", "ada", "eve")
"""The owner, Towpath's account, a writer and a reader."""


class Gitea:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.host = f"127.0.0.1:{port}"
        self.site, self.api = f"http://{self.host}", f"http://{self.host}/api/v1"
        (folder / "app.ini").write_text(CONFIG.format(port=port))
        # Like Postgres, it will not run as root.
        user = ["unshare", "-U", "--map-user=65534", "--map-group=65534"] if os.getuid() == 0 else []
        argv = [
            *user,
            obtain(GITEA, Settings().downloads),
            "--work-path",
            folder,
            "--config",
            folder / "app.ini",
        ]
        options = {"env": {"PATH": os.environ["PATH"], "HOME": str(folder)}, "text": True}
        subprocess.check_output([*argv, "migrate"], **options)
        self.tokens = {}
        for name in PEOPLE:
            account = ["--username", name, "--email", f"{name}@example.com", "--must-change-password=false"]
            subprocess.check_output(
                [*argv, "admin", "user", "create", "--random-password", *account], **options
            )
            token = ["generate-access-token", "-u", name, "--scopes", "all", "--raw"]
            self.tokens[name] = subprocess.check_output([*argv, "admin", "user", *token], **options).split()[
                -1
            ]
        self._server = subprocess.Popen([*argv, "web"], stdout=subprocess.DEVNULL, **options)
        self._http = httpx2.Client(timeout=60)

    def __enter__(self):
        for _ in range(600):
            with contextlib.suppress(httpx2.ConnectError):
                self._http.get(f"{self.api}/version")
                break
            time.sleep(0.1)
        return self

    def __exit__(self, *_):
        self._server.terminate()
        self._server.wait()

    def ask(self, who, method, path, json=None, **options):
        headers = {"authorization": f"token {self.tokens[who]}"}
        reply = self._http.request(method, f"{self.api}/{path}", json=json, headers=headers, **options)
        assert reply.is_success, (path, reply.status_code, reply.text)
        return (
            reply.json() if "json" in reply.headers.get("content-type", "") and reply.content else reply.text
        )

    def make(self, name, bot="write"):
        """Make a private repository whose main takes no push, and merges only after one approval."""
        self.ask(
            "acme",
            "POST",
            "user/repos",
            {"name": name, "auto_init": True, "private": True, "default_branch": "main"},
        )
        repo = Repository(self, f"acme/{name}")
        for who, permission in {"bot": bot, "ada": "write", "eve": "read"}.items():
            repo.ask("acme", "PUT", f"collaborators/{who}", {"permission": permission})
        repo.ask("acme", "POST", "labels", {"name": "towpath", "color": "#00aa00"})
        repo.ask("acme", "POST", "branch_protections", {"rule_name": "main", "required_approvals": 1})
        return repo


class Repository:
    def __init__(self, gitea, name):
        self.gitea, self.name, self.url = gitea, name, f"{gitea.site}/{name}.git"

    def ask(self, who, method, path, json=None, **options):
        return self.gitea.ask(who, method, f"repos/{self.name}/{path}".rstrip("/"), json, **options)

    def get(self, path):
        return self.ask("acme", "GET", path)

    def approve(self, number):
        self.ask("ada", "POST", f"pulls/{number}/reviews", {"event": "APPROVED"})
