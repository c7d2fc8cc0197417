"""The worker's podman or Docker."""

import asyncio
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts.errors import Refused


@dataclass(frozen=True)
class ContainerEngine:
    program: str

    @classmethod
    def of(cls, settings: WorkerSettings) -> Self:
        wanted = [settings.container_engine] if settings.container_engine else ["podman", "docker"]
        program = next(filter(None, map(shutil.which, wanted)), None)
        if program is None:
            raise Refused(
                f"the project has an `image`, and the worker has no {' or '.join(wanted)}", "no_sandbox"
            )
        return cls(program)

    def own_options(self, beside: str = "") -> list[str]:
        """Have a container's files belong to the worker's user. `beside` is a container whose network it joins."""
        options = [f"--user={os.getuid()}:{os.getgid()}"]
        if "podman" in Path(self.program).name:
            options.append("--http-proxy=false")
            if os.getuid():
                # A network can be joined only from the user namespace that owns it.
                options.append(f"--userns=container:{beside}" if beside else "--userns=keep-id")
        return options

    async def is_local(self) -> bool:
        """Tell whether containers are processes of this machine, and not of a virtual one."""
        if sys.platform != "linux":
            return False
        field = "{{.Host.Hostname}}" if "podman" in Path(self.program).name else "{{.Name}}"
        return await self("info", f"--format={field}") == os.uname().nodename

    async def __call__(self, *arguments: str) -> str:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            self.program, *arguments, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
        try:
            output, complaint = await process.communicate()
        except asyncio.CancelledError:
            process.terminate()
            raise
        if process.returncode:
            said = as_text(output + complaint).strip()[-3000:]
            raise Refused(f"`{Path(self.program).name} {arguments[0]}` failed:\n{said}", "no_image")
        return as_text(output).strip()
