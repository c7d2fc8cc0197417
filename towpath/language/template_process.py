"""The process in which a worker's templates run, so that the kernel bounds their time and memory.

It reads pickled calls of the functions in `templates` from stdin, and writes each result as one line of JSON.
It ends when stdin closes, and so with its worker.
"""

import contextlib
import json
import os
import pickle
import resource
import signal
import sys

import psutil

from towpath.contracts import limits
from towpath.contracts.errors import InvalidInput
from towpath.language import templates

_USUAL_SECONDS = 0.1
"""A template that takes longer gives way to everything else on the machine."""
_LOWEST_PRIORITY = 19


def main() -> None:
    most = psutil.Process().memory_info().vms + limits.TEMPLATE_MEMORY
    # macOS has no such limit.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    signal.signal(signal.SIGVTALRM, lambda *_: os.nice(_LOWEST_PRIORITY))
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, arguments = pickle.load(sys.stdin.buffer)
        # The signal's default action ends the process, which also stops a loop inside a C function.
        signal.setitimer(signal.ITIMER_PROF, limits.TEMPLATE_SECONDS)
        signal.setitimer(signal.ITIMER_VIRTUAL, _USUAL_SECONDS)
        try:
            reply = json.dumps({"result": getattr(templates, name)(*arguments)})
            if len(reply) > limits.TEMPLATE_REPLY:
                raise MemoryError
        except InvalidInput as mistake:
            reply = json.dumps({"error": mistake.message})
        except MemoryError:
            reply = json.dumps({"error": "template error: it needs too much memory"})
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        print(reply, flush=True)


if __name__ == "__main__":
    main()
