"""GitHub's REST API on loopback. Git is a real bare repository, and `github_schemas` checks all of the traffic."""

import hashlib
import itertools
import json
import re
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from towpath.testing import git, make_repo

NOT_FOUND = 404, {"message": "Not Found"}
PRIVATE = {"requested_reviewers", "labels", "method"}
"""What a test reads from a pull request, in another form than GitHub's."""


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class GitHub(ThreadingHTTPServer):
    host, token, bot = "github.test", "ghp_loopback_token", "robin"
    repo = f"https://{host}/acme/app.git"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ids, self.lock = itertools.count(1000), threading.RLock()
        self.serve(None)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def serve(self, bare):
        self.bare, self.pulls, self.faults, self.filters = bare, [], [], True
        self.notes, self.lose_replies, self.looks, self.traffic = {}, 0, [], []
        self.issues, self.events, self.settings = {}, {}, {}
        self.watched, self.strict = "towpath", False
        self.queue, self.edits = None, {}
        """The numbers in main's merge queue, if it has one; and when each issue's body was edited."""
        self.writers = {self.bot, "ada", "bob"}
        self.token, self.protected, self.renamed = type(self).token, False, False
        self.on_pull = lambda: None
        self.answer_first = lambda method, path: None
        """A test's own answer to a request, such as an outage."""
        self.ci = lambda commit: ([], [])
        """A commit's check runs and statuses."""

    def give_token(self, config, token):
        """Write a worker's git configuration, which also sends the repository's URL to the bare one."""
        self.token, helper = token, f"!echo username=x; echo password={token} #"
        config.write_text(
            f'[url "{self.bare}"]\ninsteadOf = {self.repo}\n[credential]\nhelper = "{helper}"\n'
        )

    def push(self, files, branch="main"):
        """Commit as somebody else would."""
        clone = self.bare.with_name(f"clone-{next(self.ids)}")
        git(self.bare.parent, "clone", "--branch", branch, str(self.bare), str(clone))
        git(make_repo(clone, files), "push", "origin", "HEAD")

    def add(self, head, base="main", fork=False, **more):
        number, repo = len(self.pulls) + 1, {"id": 1, "full_name": "acme/app"}
        self.pulls.append(
            {
                "number": number,
                "html_url": f"https://{self.host}/acme/app/pull/{number}",
                "title": "Theirs",
                "state": "open",
                "merged_at": None,
                "head": {
                    "ref": head,
                    "label": f"{'other' if fork else 'acme'}:{head}",
                    "repo": {"id": 2, "full_name": "other/app"} if fork else repo,
                },
                "base": {"ref": base, "repo": repo},
                **more,
            }
        )
        return self.pulls[-1]

    def open_issue(self, title, body="", by="ada", labelled_by=None):
        with self.lock:
            number = len(self.issues) + 101
            self.issues[number] = {
                "number": number,
                "html_url": f"https://{self.host}/acme/app/issues/{number}",
                "title": title,
                "body": body,
                "user": {"login": by},
                "state": "open",
                "labels": [],
                "updated_at": now(),
            }
            if labelled_by:
                self.label(number, labelled_by)
        return number

    def edit_issue(self, number, body):
        with self.lock:
            self.edits[number] = now()
            self.issues[number] |= {"body": body, "updated_at": now()}

    def label(self, number, by):
        name = self.watched
        with self.lock:
            event = {"event": "labeled", "actor": {"login": by}, "label": {"name": name}, "created_at": now()}
            self.events.setdefault(number, []).append(event | {"id": next(self.ids)})
            self.issues[number] |= {"labels": [{"name": name}], "updated_at": now()}

    def store(self, path, by, /, **fields):
        made = self.notes.setdefault(path, [])
        url = f"https://{self.host}/acme/app/{path}/{len(made) + 1}"
        made.append({"id": next(self.ids), "user": {"login": by}, "html_url": url, **fields})
        return made[-1]

    def comment(self, number, by, body):
        with self.lock:
            self.issues.get(number, {})["updated_at"] = now()
            return self.store(f"issues/{number}/comments", by, body=body, created_at=now(), updated_at=now())

    def review(self, number, by, state="COMMENTED", body="", comments=()):
        with self.lock:
            review = self.store(f"pulls/{number}/reviews", by, state=state, body=body, submitted_at=now())
            more = {"pull_request_review_id": review["id"], "created_at": now()}
            return [self.store(f"pulls/{number}/comments", by, **one, **more) for one in comments]

    def merged_tree(self, pull):
        try:
            return git(self.bare, "merge-tree", "--write-tree", pull["base"]["ref"], pull["head"]["ref"])
        except RuntimeError:
            return None

    def merge(self, pull, method="merge"):
        with self.lock:
            base, head = pull["base"]["ref"], pull["head"]["ref"]
            parents = ["-p", base, *(["-p", head] if method == "merge" else [])]
            commit = git(self.bare, "commit-tree", *parents, "-m", pull["title"], self.merged_tree(pull))
            git(self.bare, "update-ref", f"refs/heads/{base}", commit)
            pull |= {"state": "closed", "merged_at": now(), "merge_commit_sha": commit, "method": method}
            for number in re.findall(r"Closes #(\d+)", pull.get("body") or "") if base == "main" else ():
                self.issues.get(int(number), {})["state"] = "closed"
        return commit


class _Handler(BaseHTTPRequestHandler):
    ROUTES = (
        ("GET", "", "repository"),
        ("GET", "branches/(.+)", "branch"),
        ("GET", "collaborators/(.+)/permission", "permission"),
        ("GET", r"commits/(\w+)/(check-runs|status)", "checks"),
        ("GET", r"actions/runs", "workflow_runs"),
        ("GET", r"actions/runs/1/jobs", "jobs"),
        ("GET", r"actions/jobs/\d+/logs", "log"),
        ("GET", r"issues", "list_issues"),
        ("POST", r"issues", "file_issue"),
        ("GET|PATCH", r"issues/(\d+)", "issue"),
        ("GET", r"issues/(\d+)/events", "events"),
        ("GET", r"((?:issues|pulls)/\d+/comments|pulls/\d+/reviews)", "list_notes"),
        ("POST", r"issues/(\d+)/comments", "comment"),
        ("PATCH", r"issues/comments/(\d+)", "edit_comment"),
        ("POST", r"pulls/(\d+)/reviews", "review"),
        ("POST", r"pulls/(\d+)/comments/(\d+)/replies", "reply_to"),
        ("POST", r"(?:pulls|issues)/(\d+)/(requested_reviewers|labels)", "assign"),
        ("GET", "pulls", "list_pulls"),
        ("POST", "pulls", "create"),
        ("GET|PATCH", r"pulls/(\d+)", "pull"),
        ("PUT", r"pulls/(\d+)/merge", "merge"),
    )

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.hub, url = self.server, urlsplit(self.path)
        self.body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        self.query = dict(parse_qsl(url.query))
        with self.hub.lock:
            status, answer, *headers = self.answer(url.path)
            data = answer.encode() if isinstance(answer, str) else json.dumps(answer).encode()
        headers = {"content-type": "application/json", **(headers[0] if headers else {})}
        if self.command == "GET" and status == 200:
            headers["etag"] = f'"{hashlib.sha256(data).hexdigest()}"'
            if self.headers.get("if-none-match") == headers["etag"]:
                status, data = 304, b""
        self.hub.traffic.append((self.command, url.path, self.query, self.body, status, data))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_PUT = do_GET

    def answer(self, path):
        hub = self.hub
        if self.headers.get("authorization") != f"Bearer {hub.token}":
            return 401, {"message": "Bad credentials"}
        if not self.headers.get("user-agent"):
            return 403, {"message": "Please make sure your request has a User-Agent header"}
        if path == "/graphql":
            return 200, self.graphql(self.body["query"], self.body["variables"])
        if hub.renamed and path.startswith("/repos/acme/app"):
            location = hub.url + self.path.replace("/acme/app", "/acme/renamed")
            return 301 if self.command == "GET" else 307, {"message": "Moved"}, {"location": location}
        path = re.sub("^/repos/acme/(app|renamed)/?", "", path)
        if own := hub.answer_first(self.command, path):
            return own
        if path == "pulls" and hub.faults:
            return hub.faults.pop(0)
        for methods, pattern, name in self.ROUTES:
            if self.command in methods and (route := re.fullmatch(pattern, path)):
                return getattr(self, name)(
                    *(int(one) if re.fullmatch(r"\d{1,9}", one) else one for one in route.groups())
                )
        return NOT_FOUND

    def graphql(self, query, given):
        hub = self.hub
        if "lastEditedAt" in query:
            return {"data": {"repository": {"issue": {"lastEditedAt": hub.edits.get(given["number"])}}}}
        number = given.get("number") or int(given["id"].removeprefix("PR_"))
        if "enqueuePullRequest" in query:
            pull = hub.pulls[number - 1]
            if (
                number in hub.queue
                or pull.get("draft")
                or given["head"] != self.branches()[pull["head"]["ref"]]
            ):
                return {
                    "data": None,
                    "errors": [{"type": "UNPROCESSABLE", "message": "It cannot be enqueued"}],
                }
            hub.queue.append(number)
        entry = {"position": hub.queue.index(number) + 1} if number in (hub.queue or []) else None
        pull = {"id": f"PR_{number}", "mergeQueueEntry": entry}
        return {
            "data": {"enqueuePullRequest": pull} if "id" in given else {"repository": {"pullRequest": pull}}
        }

    def paged(self, found):
        size, page = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        link = f'<{self.hub.url}{urlsplit(self.path).path}?{urlencode(self.query | {"page": page + 1})}>; rel="next"'
        return 200, found[(page - 1) * size : page * size], {"link": link} if page * size < len(found) else {}

    def created(self, made):
        self.hub.lose_replies -= (lost := self.hub.lose_replies > 0)
        return (502, {"message": "Bad Gateway"}) if lost else (201, made)

    def repository(self):
        return 200, {"full_name": "acme/app", "default_branch": "main", **self.hub.settings}

    def branch(self, name):
        return 200, {"name": name, "protected": self.hub.protected and name == "main"}

    def permission(self, login):
        return 200, {"permission": "write" if login in self.hub.writers else "read"}

    def checks(self, commit, which):
        hub = self.hub
        if commit not in git(hub.bare, "rev-list", "--all"):
            return 422, {"message": f"No commit found for SHA: {commit}"}
        if which == "check-runs" and hub.token.startswith("github_pat_"):
            return 403, {"message": "Resource not accessible by personal access token"}
        hub.looks += [commit] * (which == "check-runs")
        runs, statuses = hub.ci(commit)
        if which == "status":
            return 200, {"state": statuses[0]["state"] if statuses else "pending", "statuses": statuses}
        return 200, {"total_count": len(runs), "check_runs": runs}

    def workflow_runs(self):
        self.hub.looks.append(self.query["head_sha"])
        run = {"name": "CI", "workflow_id": 5, "event": "pull_request", "status": "completed"}
        runs = [run | {"id": 1, "check_suite_id": 11, "conclusion": "success"}]
        runs.append(run | {"id": 0, "check_suite_id": 10, "conclusion": "failure"})
        return 200, {"total_count": 2, "workflow_runs": runs}

    def jobs(self):
        runs, _ = self.hub.ci(self.hub.looks[-1])
        return 200, {
            "jobs": [{key: run[key] for key in ("id", "name", "status", "conclusion")} for run in runs]
        }

    def log(self):
        lines = ["THE JOB'S LOG", "##[error]Process completed with exit code 1.", *["Cleaning up"] * 2000]
        return 200, "".join(f"2030-01-01T00:00:00.0000000Z {line}\n" for line in lines)

    def list_issues(self):
        if "labels" not in self.query:
            return self.paged(self.hub.notes.get("issues", []))
        wanted = {"name": self.query["labels"]}
        return self.paged(
            [one for one in self.hub.issues.values() if wanted in one["labels"] and one["state"] == "open"]
        )

    def file_issue(self):
        if not self.body.get("title"):
            return 422, {"message": "Validation Failed"}
        return self.created(self.hub.store("issues", self.hub.bot, **self.body))

    def issue(self, number):
        if number not in self.hub.issues:
            return NOT_FOUND
        self.hub.issues[number] |= self.body
        return 200, self.hub.issues[number]

    def events(self, number):
        return self.paged(self.hub.events.get(number, []))

    def list_notes(self, path):
        return self.paged(self.hub.notes.get(path, []))

    def comment(self, number):
        if not 0 < len(self.body.get("body", "")) <= 65536:
            return 422, {"message": "Validation Failed"}
        return self.created(self.hub.comment(number, self.hub.bot, self.body["body"]))

    def edit_comment(self, id):
        (found,) = [one for some in self.hub.notes.values() for one in some if one["id"] == id]
        found |= {"body": self.body["body"], "updated_at": now()}
        return 200, found

    def review(self, number):
        hub = self.hub
        base = hub.pulls[number - 1]["base"]["ref"]
        for one in self.body["comments"]:
            diff = git(hub.bare, "diff", f"{base}...{self.body['commit_id']}", "--", one["path"])
            hunks = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))?", diff)
            if not any(0 <= one["line"] - int(start) < int(count or 1) for start, count in hunks):
                return 422, {"message": "Unprocessable Entity", "errors": ["Line could not be resolved"]}
        hub.review(number, hub.bot, body=self.body["body"], comments=self.body["comments"])
        return self.created(hub.notes[f"pulls/{number}/reviews"][-1])

    def reply_to(self, number, id):
        (first,) = [one for one in self.hub.notes[f"pulls/{number}/comments"] if one["id"] == id]
        if "in_reply_to_id" in first:
            return 422, {"message": "Replies to replies are not supported"}
        reply = {
            "path": first["path"],
            "line": first["line"],
            "in_reply_to_id": id,
            "body": self.body["body"],
        }
        return self.created(self.hub.review(number, self.hub.bot, comments=[reply])[0])

    def assign(self, number, field):
        if "stranger" in self.body.get("reviewers", []):
            return 422, {"message": "Reviews may only be requested from collaborators."}
        self.hub.pulls[number - 1][field] = self.body
        return (200, []) if field == "labels" else (201, {"number": number})

    def shown(self, pull):
        return {key: value for key, value in pull.items() if key not in PRIVATE}

    def list_pulls(self):
        head = self.query.get("head") if self.hub.filters else None
        found = [
            pull for pull in reversed(self.hub.pulls) if pull["state"] == self.query.get("state", "open")
        ]
        return self.paged([self.shown(pull) for pull in found if head in (None, pull["head"]["label"])])

    def branches(self):
        lines = git(self.hub.bare, "branch", "--format=%(refname:short) %(objectname)").splitlines()
        return dict(line.split() for line in lines)

    def create(self):
        hub, body, branches = self.hub, self.body, self.branches()
        errors = [{"field": key, "code": "invalid"} for key in ("head", "base") if body[key] not in branches]
        if any(
            pull["state"] == "open" and pull["head"]["label"] == f"acme:{body['head']}" for pull in hub.pulls
        ):
            errors.append({"code": "custom", "message": "A pull request already exists"})
        if errors or not body.get("title"):
            return 422, {"message": "Validation Failed", "errors": errors}
        pull = hub.add(
            body["head"],
            body["base"],
            title=body["title"],
            body=body.get("body"),
            draft=body.get("draft", False),
        )
        hub.on_pull()
        return 201, self.shown(pull)

    def pull(self, number):
        if number > len(self.hub.pulls):
            return NOT_FOUND
        pull = self.hub.pulls[number - 1]
        pull["base"]["ref"] = self.body.get("base", pull["base"]["ref"])
        pull |= {key: value for key, value in self.body.items() if key != "base"}
        pull["head"]["sha"] = self.branches().get(pull["head"]["ref"], pull["head"].get("sha", "0" * 40))
        state = "behind" if self.is_behind(pull) else "unknown"
        return 200, self.shown(pull) | {
            "mergeable": self.hub.merged_tree(pull) is not None,
            "mergeable_state": state,
        }

    def is_behind(self, pull):
        return self.hub.strict and git(
            self.hub.bare, "rev-list", f"{pull['head']['ref']}..{pull['base']['ref']}"
        )

    def merge(self, number):
        hub, pull, method = self.hub, self.hub.pulls[number - 1], self.body["merge_method"]
        approved = any(one["state"] == "APPROVED" for one in hub.notes.get(f"pulls/{number}/reviews", []))
        if self.body["sha"] != self.branches()[pull["head"]["ref"]]:
            return 409, {"message": "Head branch was modified. Review and try the merge again."}
        if pull["state"] != "open" or hub.merged_tree(pull) is None:
            return 405, {"message": "Pull Request is not mergeable"}
        if hub.queue is not None:
            return 405, {
                "message": "Repository rule violations found\n\nChanges must be made through the merge queue"
            }
        if pull.get("draft"):
            return 405, {"message": "Pull Request is still a draft"}
        if self.is_behind(pull):
            return 405, {"message": 'Required status check "unit" is expected.'}
        if hub.protected and not approved:
            return 405, {"message": "At least 1 approving review is required by reviewers with write access."}
        if method == "merge" and hub.settings.get("allow_merge_commit") is False:
            return 405, {"message": "Merge commits are not allowed on this repository."}
        return 200, {
            "sha": hub.merge(pull, method),
            "merged": True,
            "message": "Pull Request successfully merged",
        }
