"""GitHub's REST API on loopback, as its documentation describes it. Git is a real bare repository."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from towpath.testing import git


class GitHub(ThreadingHTTPServer):
    host, token = "github.test", "ghp_loopback_token"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.on_pull = lambda: None
        self.serve(None)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def serve(self, bare):
        self.bare, self.pulls, self.faults, self.filters = bare, [], [], True
        self.notes, self.lose_replies, self.looks = {}, 0, []
        self.ci = lambda commit: ([], [])
        """A commit's check runs and statuses."""

    def add(self, head, base="main", fork=False, **more):
        number, repo = len(self.pulls) + 1, {"id": 1}
        self.pulls.append(
            {
                "number": number,
                "html_url": f"https://{self.host}/acme/app/pull/{number}",
                "state": "open",
                "merged_at": None,
                "head": {
                    "ref": head,
                    "label": f"{'other' if fork else 'acme'}:{head}",
                    "repo": {"id": 2} if fork else repo,
                },
                "base": {"ref": base, "repo": repo},
                **more,
            }
        )
        return self.pulls[-1]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.reply(*self.answer())

    do_POST = do_PATCH = do_GET

    def answer(self):
        hub, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        if self.headers.get("authorization") != f"Bearer {hub.token}":
            return 401, {"message": "Bad credentials"}
        if not self.headers.get("user-agent"):
            return 403, {"message": "Please make sure your request has a User-Agent header"}
        path, query = url.path.removeprefix("/repos/acme/app/"), dict(parse_qsl(url.query))
        if route := re.fullmatch(r"commits/(\w+)/(check-runs|status)", path):
            return self.checks(*route.groups())
        if re.fullmatch(r"actions/jobs/\d+/logs", path):
            return 200, "THE JOB'S LOG"
        if re.fullmatch(r"issues|(issues|pulls)/\d+/comments", path):
            return (
                self.note(path, body)
                if self.command == "POST"
                else self.paged(hub.notes.get(path, []), query)
            )
        if route := re.fullmatch(r"(?:pulls|issues)/(\d+)/(requested_reviewers|labels)", path):
            return self.assign(hub.pulls[int(route[1]) - 1], route[2], body)
        if not (route := re.fullmatch(r"/repos/acme/app/pulls(?:/(\d+))?", url.path)):
            return 404, {"message": "Not Found"}
        if route[1]:
            known = int(route[1]) <= len(hub.pulls)
            if known and self.command == "PATCH":
                hub.pulls[int(route[1]) - 1] |= body
            return (200, hub.pulls[int(route[1]) - 1]) if known else (404, {"message": "Not Found"})
        if hub.faults:
            return hub.faults.pop(0)
        return self.create(body) if self.command == "POST" else self.page(query)

    def page(self, query):
        hub = self.server
        found = [pull for pull in reversed(hub.pulls) if pull["state"] == query.get("state", "open")]
        found = [
            pull
            for pull in found
            if not hub.filters or pull["head"]["label"] == query.get("head", pull["head"]["label"])
        ]
        return self.paged(found, query)

    def assign(self, pull, field, body):
        if "stranger" in body.get("reviewers", []):
            return 422, {"message": "Reviews may only be requested from collaborators."}
        pull[field] = body
        return 201, pull

    def paged(self, found, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        link = f'<{self.server.url}{urlsplit(self.path).path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return 200, found[(page - 1) * size : page * size], {"link": link} if page * size < len(found) else {}

    def checks(self, commit, which):
        hub = self.server
        if commit not in git(hub.bare, "rev-list", "--all"):
            return 422, {"message": f"No commit found for SHA: {commit}"}
        hub.looks += [commit] * (which == "check-runs")
        runs, statuses = hub.ci(commit)
        if which == "status":
            return 200, {"state": statuses[0]["state"] if statuses else "pending", "statuses": statuses}
        return 200, {"total_count": len(runs), "check_runs": runs}

    def note(self, path, body):
        hub = self.server
        if not body.get("title" if path == "issues" else "body"):
            return 422, {"message": "Validation Failed"}
        if path.startswith("pulls"):
            base = hub.pulls[int(path.split("/")[1]) - 1]["base"]["ref"]
            diff = git(hub.bare, "diff", f"{base}...{body['commit_id']}", "--", body["path"])
            hunks = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))?", diff)
            if not any(0 <= body["line"] - int(start) < int(count or 1) for start, count in hunks):
                return 422, {"message": "pull_request_review_thread.line must be part of the diff"}
        made = hub.notes.setdefault(path, [])
        made.append(body | {"html_url": f"https://{hub.host}/acme/app/{path}/{len(made) + 1}"})
        hub.lose_replies -= (lost := hub.lose_replies > 0)
        return (502, {"message": "Bad Gateway"}) if lost else (201, made[-1])

    def create(self, body):
        hub = self.server
        branches = git(hub.bare, "branch", "--format=%(refname:short)").split()
        errors = [
            {"field": key, "code": "invalid"} for key in ("head", "base") if body.get(key) not in branches
        ]
        if any(
            pull["state"] == "open" and pull["head"]["label"] == f"acme:{body['head']}" for pull in hub.pulls
        ):
            errors.append({"code": "custom", "message": "A pull request already exists"})
        if errors or not body.get("title"):
            return 422, {"message": "Validation Failed", "errors": errors}
        pull = hub.add(
            body["head"], body["base"], title=body["title"], body=body.get("body"), draft=body.get("draft")
        )
        hub.on_pull()
        return 201, pull

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
