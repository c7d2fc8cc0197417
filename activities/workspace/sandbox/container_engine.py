"""The worker's podman or Docker."""

import asyncio
import os
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.sandbox.given_files import given_file
from towpath.activities.workspace.sandbox.mounts import HOME
from towpath.activities.workspace.sandbox.output import as_text
from towpath.contracts.errors import Refused


@dataclass(frozen=True)
class ContainerEngine:
    program: str
    is_rootless_docker: bool = False
    can_be_entered: bool = True
    """Whether the worker can enter its containers' networks, as the package proxy must."""

    @classmethod
    def of(cls, settings: WorkerSettings) -> Self:
        wanted = [settings.container_engine] if settings.container_engine else ["podman", "docker"]
        program = next(filter(None, map(shutil.which, wanted)), None)
        if program is None:
            raise Refused(
                f"the project has an `image`, and the worker has no {' or '.join(wanted)}", "no_sandbox"
            )
        return cls(program)

    async def examined(self) -> Self:
        if "podman" in Path(self.program).name:
            return replace(self, can_be_entered=await self._is_local())
        is_rootless = "name=rootless" in await self("info", "--format={{.SecurityOptions}}")
        # An ordinary user can open the network of a root daemon's container, but not enter it.
        can_be_entered = (is_rootless or os.getuid() == 0) and await self._is_local()
        return replace(self, is_rootless_docker=is_rootless, can_be_entered=can_be_entered)

    def own_options(self, home: Path, beside: str = "") -> list[str]:
        """Have a container's files belong to the worker's user. `beside` is a container whose network it joins."""
        if self.is_rootless_docker:
            # Its root is the worker's user, and no other uid there owns the workspace.
            return ["--user=0:0"]
        options = [f"--user={os.getuid()}:{os.getgid()}"]
        if "podman" in Path(self.program).name:
            options.append("--http-proxy=false")
            if os.getuid():
                # A network can be joined only from the user namespace that owns it.
                options.append(f"--userns=container:{beside}" if beside else "--userns=keep-id")
        elif os.getuid():
            # Docker gives the user no name, without which programs such as Postgres fail.
            users = f"root:x:0:0::/root:/bin/bash\nworker:x:{os.getuid()}:{os.getgid()}::{HOME}:/bin/bash\n"
            options.append(f"--volume={given_file(home, users)}:/etc/passwd:ro")
        return options

    async def _is_local(self) -> bool:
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
