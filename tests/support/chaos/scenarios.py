"""What people do during the faults. Each scenario checks its outside effects, and gives the ids of its runs."""

import asyncio
import itertools
import json
import time
from functools import partial
from pathlib import Path

import towpath
from tests.support.deliveries import edits
from tests.support.plans import PLANNER, step, submit
from tests.support.world import CODE, until
from towpath import catalog
from towpath.testing import call, git, make_repo, say


async def insist(request):
    """Send a request until it is answered, as a service would."""
    while True:
        try:
            return await request()
        except towpath.Unavailable:
            await asyncio.sleep(0.5)


class Scenarios:
    """Every change appends, so one that is applied twice shows in the files."""

    def __init__(self, world, outside, github, reach):
        self.world, self.outside, self.github, self.reach = world, outside, github, reach
        self.client = world.client
        self.merged = []
        # The checks pass only where `setup` has run exactly once, as it does in a new clone.
        world.project({"a.txt": "one\n", ".gitignore": "built\n"}, setup=["echo once >> built"])
        self._script()
        self._set_up_merges()
        self._set_up_forge()
        self.looping = world.pipeline(
            CODE,
            "{id: check, kind: verify, next: {fail: code},"
            " commands: ['test $(wc -l < log) -gt 2', 'test $(wc -l < built) = 1']}",
            "{id: fan, kind: map, over: [x, y],"
            " steps: [{id: part, kind: shell, command: 'echo {{ item }} >> {{ item }}'}]}",
        )
        self.approved = world.pipeline(CODE, "{id: gate, kind: approval}")
        self.queueing = world.pipeline(
            "{id: work, kind: shell, network: true, on_interrupt: rerun, command: 'bash -c {{ task }}'}"
        )
        networked = {"kind": "shell", "network": True}
        steps = [
            {"id": "up", "acquires": "env", "on_interrupt": "rerun", **networked},
            {"id": "send", "on_interrupt": "ask", **networked},
            {"id": "down", "releases": "env", "on_interrupt": "rerun", **networked},
        ]
        self.deploying = world.pipeline(
            *(json.dumps(one | {"command": outside.curl(one["id"], "{{ run }}")}) for one in steps)
        )

    def _script(self):
        def slowly(*lines):
            # So that faults meet calls in flight.
            return [lambda _, line=line: time.sleep(0.3) or line for line in lines]

        edit = call("edit_file", path="a.txt", old="one", new="one more")
        first, second = (call("bash", command=f"echo {number} >> log; sleep 0.1") for number in range(2))
        model = self.world.model
        model.on("", *slowly(first, edit + second, say("done")))
        for name in "ab":
            model.on(f"STEP {name}.", *slowly(call("bash", command=f"echo {name} >> {name}"), say("done")))
        planned = submit(step("a"), step("b", "a"))
        model.on(
            catalog.prompt("learner"),
            *slowly(call("bash", command="echo Use tabs >> AGENTS.md"), say("done")),
        )
        model.on(PLANNER, lambda _: self.reach("plan") or planned, say("That is all."))

    def _set_up_merges(self):
        self.shared = make_repo(self.world.folder / "shared", {"a.txt": ""})
        self._announce_pushes(self.shared / ".git")
        (self.shared / ".git/info/attributes").write_text("* filter=announced\n")
        git(self.shared, "config", "filter.announced.smudge", f"{self.outside.curl('checkout')}; cat")
        check = {"id": "check", "kind": "verify", "network": True, "commands": [self.outside.curl("check")]}
        self.checked = edits(self.world, json.dumps(check))

    def _set_up_forge(self):
        self.forged = make_repo(self.world.folder / "forged", {"a.txt": ""})
        url, bare = f"https://{self.github.host}/acme/app.git", self.world.folder / "app.git"
        git(self.world.folder, "clone", "--bare", str(self.forged), str(bare))
        git(self.forged, "remote", "add", "origin", url)
        helper = f"!echo username=x; echo password={self.github.token} #"
        config = Path(self.world.stack.environment["HOME"], ".gitconfig")
        config.write_text(f'[url "{bare}"]\ninsteadOf = {url}\n[credential]\nhelper = "{helper}"\n')
        self._announce_pushes(bare)
        self.github.serve(bare)
        self.github.on_pull = lambda: self.reach("pull")

    def _announce_pushes(self, git_folder):
        hook = git_folder / "hooks/pre-receive"
        hook.write_text(f"#!/bin/sh\n{self.outside.curl('push')}\n")
        hook.chmod(0o755)

    async def _start(self, name, pipeline, **options):
        admitting = asyncio.create_task(insist(lambda: self.world.start(pipeline, id=name, **options)))
        await asyncio.sleep(0.05)
        await asyncio.to_thread(self.reach, "admit")
        return await admitting

    async def _succeeded(self, run):
        state = await insist(run.wait)
        assert state.status == "succeeded", state
        return state

    async def pipeline(self, name):
        await self._succeeded(await self._start(name, self.looping))
        return [name]

    async def fork(self, name):
        source = self.client.get("calm-pipeline")
        fork = await insist(lambda: source.fork(at="code@1", turn=1, start=True, request_id=name))
        await self._succeeded(fork)
        return [fork.id]

    async def plan(self, name):
        plans = self.client.plans
        planner = await insist(lambda: plans.new("the goal", repo=self.world.repo, id=name))
        plan = (await self._succeeded(planner)).plan_id
        await self._succeeded(await insist(lambda: plans.run(plan, id=f"{name}-run", checks=["true"])))
        return [name, f"{name}-run"]

    async def chain(self, name):
        specs = [{"id": spec, "task": f"echo {spec} >> {name}"} for spec in "ab"]
        file = self.world.folder / f"{name}.json"
        file.write_text(json.dumps({"version": 1, "pipeline": self.checked.name, "specs": specs}))
        chain = await insist(lambda: self.client.chains.start(file, repo=self.shared, id=name))
        await self._succeeded(chain)
        await self._merge(chain, name, "a\nb\n")
        return [f"{name}-a", f"{name}-b"]

    async def merge(self, name):
        run = await self._start(name, self.checked, repo=self.shared, task=f"echo once >> {name}")
        await self._succeeded(run)
        await self._merge(run, name, "once\n")
        return [name]

    async def _merge(self, run, name, text):
        result = await insist(lambda: run.merge(request_id="merge"))
        assert result.deliveries[0].state == "merged"
        self.merged.append((name, text))

    async def tenant(self, name):
        """Two runs of a tenant that may have one at a time. Their commands must never overlap."""
        tenants = self.client.tenants
        await insist(lambda: tenants.set(name, max_runs=1, request_id="cap"))
        ids = [f"{name}-{letter}" for letter in "ab"]
        task = "; ".join(self.outside.curl(f"$0-{verb}", name) for verb in ("begin", "end")) + "; touch done"
        runs = [await self._start(id, self.queueing, task=task.replace("$0", id), tenant=name) for id in ids]
        for run in runs:
            await self._succeeded(run)
        order = [verb.rpartition("-")[0] for verb in self.outside.seen(name)]
        assert len(list(itertools.groupby(order))) == 2, order

        async def is_empty():
            return (await insist(lambda: tenants.get(name))).running == 0

        await until(is_empty, 240)
        return ids

    async def learn(self, name):
        """A correction is learned once. Each time has a tenant of its own, and so its own corrections."""
        taught = await self._start(f"{name}-taught", self.approved, tenant=name)
        for decide in (partial(taught.request_changes, text="Use tabs"), taught.approve):
            (wait,) = (await insist(taught.wait)).waiting
            await insist(partial(decide, wait.id, request_id=wait.id))
        await self._succeeded(taught)
        for id in (name, f"{name}-again"):
            run = await insist(partial(self.client.learn, repo=self.world.repo, id=id, tenant=name))
            assert bool((await self._succeeded(run)).deliveries) == (id == name)
        return [taught.id, name]

    async def pull_request(self, name):
        run = await self._start(name, self.checked, repo=self.forged, task="echo once >> a.txt", deliver="pr")
        (delivery,) = (await self._succeeded(run)).deliveries
        (pull,) = [pull for pull in self.github.pulls if pull["head"]["ref"] == delivery.branch]
        assert git(self.github.bare, "rev-parse", delivery.branch) == delivery.commit
        pull["state"] = "closed"
        return [name]

    async def environment(self, name):
        """If the command that may run once was cut off, a person looks whether it got through."""
        run = await self._start(name, self.deploying)
        while (state := await insist(run.wait)).waiting:
            if "send" in self.outside.seen(name):
                await insist(lambda: run.cancel(request_id="cancel"))
            else:
                await insist(lambda: run.resume(attempt="send@1", request_id=state.waiting[0].id))
        assert state.status in ("succeeded", "cancelled"), state
        return []

    def check_the_outside_world(self):
        """Call this last, when every worker that was frozen has had its time to act late."""
        deployed = {whose for verb, whose in self.outside.calls if verb == "up"}
        for name in deployed:
            seen = self.outside.seen(name)
            assert seen.count("send") == 1 and "up" not in seen[seen.index("down") :], (name, seen)
        heads = [pull["head"]["ref"] for pull in self.github.pulls]
        assert len(heads) == len(set(heads))
        assert git(self.shared, "status", "--porcelain") == ""
        on_disk = {file.name: file.read_text() for file in self.shared.iterdir() if file.is_file()}
        assert on_disk == {"a.txt": "", **dict(self.merged)}
        return {"deployments": len(deployed), "pull requests": len(heads), "merges": len(self.merged)}


KINDS = ("pipeline", "fork", "plan", "chain", "merge", "tenant", "learn", "pull_request", "environment")
