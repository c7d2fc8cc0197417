"""No sandbox, for an operator who sets TOWPATH_SANDBOX=none. Commands get only a scratch home and a supervisor."""

import sys
import tempfile
from pathlib import Path

from towpath.activities.runtime.timeouts import Timeouts
from towpath.activities.workspace.sandbox.process import supervise
from towpath.activities.workspace.sandbox.protocol import CommandOutcome, CommandSpec

_SUPERVISOR = Path(__file__).with_name("supervisor.py")


class Unconfined:
    description = "none, by the operator's choice: commands run as the worker's user"
    confined = False
    problem = ""

    def workspace_path(self, folder: Path) -> str:
        return str(folder)

    def objects_path(self, objects: Path) -> str:
        return str(objects)

    async def run(self, spec: CommandSpec, timeouts: Timeouts) -> CommandOutcome:
        def argv(status: int) -> list[str]:
            descriptors = map(str, [status, *spec.descriptors])
            return [sys.executable, "-I", "-S", str(_SUPERVISOR), spec.command, *descriptors]

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            for name, kept in spec.homes.items():
                Path(home, name).parent.mkdir(parents=True, exist_ok=True)
                Path(home, name).symlink_to(kept)
            return await supervise(argv, spec, home, timeouts)
