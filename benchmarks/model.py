"""An instant model: `model.py PORT_FILE`. It looks only at the ends of a request, so it costs the same for everyone.

A conversation's first message is its script, `SCRIPT|name|turns|delay|barrier|tool|`. With a barrier, the second
turn and the last are each held until that many conversations have reached theirs.
The tool `mixed` is a command in every other turn. The delay is a mean: were it exact, runs that began together would
stay in step and queue for the cores at every turn. `GET /times` gives when each request came, its size and its delay.
"""

import asyncio
import json
import random
import re
import sys
import time
from collections import defaultdict
from pathlib import Path

SCRIPT = re.compile(rb"SCRIPT\|([\w-]+)\|(\d+)\|([\d.]+)\|(\d+)\|(\w+)\|")
USAGE = {"input_tokens": 10, "output_tokens": 10}
times, barriers = defaultdict(list), defaultdict(asyncio.Event)
arrivals = defaultdict(int)


def block_for(turn, turns, tool):
    if turn > turns:
        return {"type": "text", "text": "done"}
    if tool == "mixed":
        tool = "bash" if turn % 2 else "read_file"
    arguments = {
        "read_file": {"path": f"page{turn % 200}.txt"},
        "write_file": {"path": "src/0/new.py", "content": f"turn = {turn}\n"},
        "bash": {"command": f"mkdir -p src/0; echo {turn} >> src/0/0.py"},
    }
    return {"type": "tool_use", "id": f"toolu_{turn:06}", "name": tool, "input": arguments[tool]}


def reply_for(block, streamed):
    stop = "tool_use" if block["type"] == "tool_use" else "end_turn"
    message = {
        "id": f"msg_{time.time_ns()}",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "usage": USAGE,
    }
    if not streamed:
        return b"application/json", json.dumps(message | {"content": [block], "stop_reason": stop}).encode()
    if stop == "tool_use":
        start, delta = (
            block | {"input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
        )
    else:
        start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    events = {
        "message_start": {"message": message | {"content": []}},
        "content_block_start": {"index": 0, "content_block": start},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop}, "usage": USAGE},
        "message_stop": {},
    }
    lines = (f"event: {kind}\ndata: {json.dumps({'type': kind} | more)}\n\n" for kind, more in events.items())
    return b"text/event-stream", "".join(lines).encode()


async def gather(key, count):
    arrivals[key] += 1
    if arrivals[key] >= count:
        barriers[key].set()
    await barriers[key].wait()


async def answer(body):
    name, turns, delay, barrier, tool = (part.decode() for part in SCRIPT.search(body).groups())
    last = body.rfind(b"toolu_")
    turn = int(body[last + 6 : last + 12]) + 1 if last >= 0 else 1
    group = name.rpartition("-")[0]
    if turn == 2:
        await gather((group, "second"), int(barrier))
    pause = float(delay) * random.Random(f"{name.rpartition('-')[2]} {turn}").uniform(0.5, 1.5)
    times[name].append((time.time(), len(body), pause))
    if turn > int(turns):
        await gather((group, "last"), int(barrier))
    await asyncio.sleep(pause)
    streamed = any(re.search(rb'"stream": ?true', end) for end in (body[:2000], body[-20_000:]))
    return reply_for(block_for(turn, int(turns), tool), streamed)


async def serve(reader, writer):
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            if head.startswith(b"GET"):
                kind, reply = b"application/json", json.dumps(times).encode()
                times.clear()
            else:
                kind, reply = await answer(
                    await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                )
            writer.write(
                b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ncontent-length: %d\r\n\r\n%b"
                % (kind, len(reply), reply)
            )
    except (EOFError, ConnectionError):
        writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, limit=1 << 24, backlog=1000)
    Path(sys.argv[1]).write_text(str(server.sockets[0].getsockname()[1]))
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
