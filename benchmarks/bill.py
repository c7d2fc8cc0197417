"""What runs cost in input, under the provider's rules for its prompt cache, beside pydantic-ai.

The model is a loopback server. Time is scaled: the cache lasts 10 s in place of 5 minutes, and so a check of 12 s
stands for one of 6 minutes. Its agent reads each file that it needs, unless that is in its conversation already.
"""

import asyncio
import json
import subprocess
import tempfile
import time
from pathlib import Path

from towpath import catalog
from towpath.testing import LocalStack, ScriptedModel, call, make_repo, say

LIFETIME = 10
LOOK_BACK = 20
PRICES = {"input_tokens": 2.0, "cache_creation_input_tokens": 2.5, "cache_read_input_tokens": 0.1}
NEEDED = [f"src/part{number}.py" for number in range(5)]
LONG = [f"data/page{number}.txt" for number in range(80)]
FILES = {path: f"# <{path}>\n" + "value = compute(first, second)\n" * 250 for path in NEEDED}
FILES |= {path: f"# <{path}>\n" + ("word " * 24 + "\n") * 207 for path in LONG}
FILES |= {"src/part0.py": FILES["src/part0.py"] + "STATE = 0\n"}
PEER = Path(__file__).parents[1] / ".peers/bin/python"


class Priced(ScriptedModel):
    """A marker finds an entry at most 20 blocks before it. An entry lapses unless it is read or written again."""

    def __init__(self):
        super().__init__(keep_requests=False)
        self.dollars = 0.0
        self._used = {}

    def _count(self, conversation, reply, store):
        now = time.monotonic()
        names = [name for name, _ in conversation.prefixes]
        sizes = dict(conversation.prefixes)
        ends = [names.index(marked) + 1 for marked in conversation.marked]
        reachable = [name for end in ends for name in names[max(end - LOOK_BACK, 0) : end]]
        alive = [name for name in reachable if now - self._used.get(name, -LIFETIME) < LIFETIME]
        read = max((sizes[name] for name in alive), default=0)
        cacheable = [name for name in conversation.marked if sizes[name] >= 1024]
        written = max(max((sizes[name] for name in cacheable), default=0) - read, 0)
        self._used |= dict.fromkeys([*cacheable, *alive], now)
        usage = dict(zip(PRICES, (conversation.tokens - read - written, written, read), strict=True))
        self.dollars += sum(PRICES[name] * count for name, count in usage.items()) / 1e6
        return usage | {"output_tokens": 50}

    def begin(self):
        self.reset()
        self.dollars = 0.0
        self._used = {}


def after_reading(paths, *then):
    """Read what the conversation lacks, and then play `then`."""

    def line(request):
        whole = json.dumps(request.body["messages"])
        for path in paths:
            if f"<{path}>" not in whole:
                return call("read_file", path=path)
        done = sum("# <" not in result for result in request.results)
        return then[min(done, len(then) - 1)]

    return line


def edit(state):
    return call("edit_file", path=NEEDED[0], old=f"STATE = {state}", new=f"STATE = {state + 1}")


def play_a_fix(model):
    model.on("", after_reading(NEEDED, edit(0), say("Changed it.")))
    model.on("<next-round>", after_reading(NEEDED, edit(1), say("Changed it again.")))


def play_implement(model):
    play_a_fix(model)
    spec = call("write_file", path=".towpath/spec/spec.md", content=f"Change {', '.join(NEEDED)}.\n")
    title = call("submit", output={"title": "Change it", "criteria": ["It is changed"]})
    model.on(catalog.prompt("architect"), after_reading(NEEDED, spec, title))
    criteria = [{"criterion": "It is changed", "met": True, "evidence": "read"}]
    verdict = {"verdict": "approve", "rating": 1, "summary": "Good", "comments": [], "criteria": criteria}
    model.on(catalog.prompt("reviewer"), after_reading(NEEDED[:1], call("submit", output=verdict)))


def play_the_long_read(model):
    pages = iter(LONG)

    def line(request):
        if "<hand-over>" in request.prompt:
            return say("I have read some pages. " * 200)
        path = next(pages, None)
        return call("read_file", path=path) if path else say("Read it all.")

    model.on("", line)


async def on_towpath(stack, repo):
    model = stack.model
    bills = {}
    async with await stack.connect() as client:

        async def billed(name, starting):
            run = await starting
            state = await run.wait(600)
            assert state.status == "succeeded", state
            bills[name] = model.dollars
            return run

        def start(pipeline, check="true"):
            return client.start(pipeline, repo=repo, task="Change the state", checks=[check], max_cost=50)

        for name, wait in (("two rounds", "true"), ("two rounds, six-minute check", "sleep 12")):
            model.begin()
            play_a_fix(model)
            await billed(name, start("fix", f"grep -q 'STATE = 1' {NEEDED[0]} || exit 0; {wait}; false"))
        model.begin()
        play_a_fix(model)
        first = await billed("a plain fix", start("fix"))
        model.dollars = 0
        await asyncio.sleep(LIFETIME)
        await billed("a follow-up, later", first.continue_("Once more"))
        model.begin()
        play_implement(model)
        await billed("implement", start("implement"))
        model.begin()
        play_the_long_read(model)
        await billed("reading 500,000 tokens", start("agent:coder"))
    return bills


def on_the_peer(model, repo):
    def billed(play, *steps):
        model.begin()
        play(model)
        script = Path(__file__).with_name("bill_peer.py")
        plan = json.dumps(
            [
                {"system": catalog.prompt(role), "prompt": prompt, "after": after}
                for role, prompt, after in steps
            ]
        )
        subprocess.run([PEER, script, model.url, model.key, repo, plan], check=True)
        return model.dollars

    task = ("coder", "Change the state", 0)
    plain = billed(play_a_fix, task)
    slow = billed(play_a_fix, task, ("coder", "<next-round>A check failed.", 12))
    return {
        "a plain fix": plain,
        "two rounds": billed(play_a_fix, task, ("coder", "<next-round>A check failed.", 0)),
        "two rounds, six-minute check": slow,
        "a follow-up, later": slow - plain,
        "implement": billed(play_implement, ("architect", *task[1:]), task, ("reviewer", *task[1:])),
        "reading 500,000 tokens": billed(play_the_long_read, task),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Priced() as model:
        repo = make_repo(Path(scratch, "repo"), FILES)
        with LocalStack(Path(scratch), model, {"TOWPATH_CACHE_REFRESH_SECONDS": "8"}) as stack:
            ours = asyncio.run(on_towpath(stack, repo))
        theirs = on_the_peer(model, repo)
    print(f"{'dollars of input':32}{'Towpath':>10}{'pydantic-ai':>14}")
    for name, dollars in theirs.items():
        print(f"{name:32}{ours[name]:10.4f}{dollars:14.4f}")
    read = sum(len(FILES[path]) for path in LONG) / 4
    print(
        f"The long run pays {ours['reading 500,000 tokens'] / (read * 2 / 1e6):.2f} times "
        "the plain price of what it reads."
    )
