"""The sandbox of a project that has an `image`: one container for each command, through podman or Docker."""

import contextlib
import csv
import io
import os
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.sandbox import mounts, toolchains
from towpath.activities.workspace.sandbox.command import CommandSpec
from towpath.activities.workspace.sandbox.container_engine import ContainerEngine
from towpath.activities.workspace.sandbox.job import Job, init_arguments
from towpath.activities.workspace.sandbox.loopback import Loopback, entrance_to, holder


@dataclass
class Container:
    settings: WorkerSettings
    engine: ContainerEngine
    image: str
    """The image's id, so that a tag which moves changes nothing."""
    variables: dict[str, str] = field(default_factory=dict)
    description: str = ""
    confined: bool = True
    problem: str = ""

    def __post_init__(self) -> None:
        self.description = f"the image {self.image}"

    def workspace_path(self, folder: Path) -> str:
        return mounts.WORKSPACE

    def objects_path(self, objects: Path) -> str:
        return mounts.OBJECTS

    async def start(self, spec: CommandSpec) -> Job:
        certificates = {
            name: os.environ[name]
            for name in toolchains.CERTIFICATE_VARIABLES
            if os.path.isfile(os.environ.get(name, ""))
        }
        places = {name: f"/towpath/certificates/{name}" for name in certificates}
        shown = {Path(places[name]): path for name, path in certificates.items()}
        shown |= {path: str(path) for path in spec.shown}
        wanted = mounts.command_mounts(spec) | {place: ("--ro-bind", path) for place, path in shown.items()}
        for path in (*spec.homes, *mounts.own_dotfiles(spec)):
            # The engine would make these folders as root's.
            wanted = {Path(mounts.HOME, folder): ("--tmpfs",) for folder in Path(path).parents[:-1]} | wanted
        options = [word for place, how in wanted.items() for word in _mount(place, how)]
        variables = (
            self.variables | places | toolchains.FIXED_VARIABLES | {"HOME": mounts.HOME} | spec.variables
        )
        options += [f"--env={name}={value}" for name, value in variables.items()]
        # By name alone, so that no list of processes shows their values.
        options += [f"--env={name}" for name in spec.secrets]
        if spec.loopback:
            options.append(f"--network=container:{spec.loopback}")
        elif spec.permissions.network is not True:
            options.append("--network=none")
        argv = self._run(*options, f"--workdir={mounts.WORKSPACE}", beside=spec.loopback) + init_arguments(
            spec.command, self.settings
        )
        return await Job.start(argv, spec, os.environ | spec.secrets, self.settings)

    @contextlib.asynccontextmanager
    async def loopback(self, outside: bool, private: bool) -> AsyncIterator[Loopback]:
        name = f"towpath-{uuid.uuid4().hex[:16]}"
        async with contextlib.AsyncExitStack() as cleanup:
            await cleanup.enter_async_context(
                holder(*self._run(f"--name={name}", *([] if outside else ["--network=none"])))
            )
            enter = None
            if self.engine.can_be_entered:
                pid = await self.engine("inspect", "--format={{.State.Pid}}", name)
                with contextlib.suppress(OSError):
                    enter = cleanup.enter_context(entrance_to(int(pid)))
            yield Loopback(id=name, has_route=outside, enter=enter)

    def _run(self, *options: str, beside: str = "") -> list[str]:
        return [
            *(
                self.engine.program,
                "run",
                "--rm",
                "--interactive",
                "--pull=never",
                "--init=false",
                "--label=towpath",
            ),
            *("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none"),
            # The supervisor stops a command at the limits, and says so. Cgroups, where they work, stop a burst.
            f"--memory={self.settings.command_memory_mb * 5 // 4 + 64}m",
            f"--pids-limit={self.settings.command_processes * 8}",
            *self.engine.own_options(self.settings.home, beside),
            *options,
            *("--entrypoint=bash", self.image),
        ]


def _mount(place: Path, how: tuple[str, ...]) -> list[str]:
    """Turn one of bubblewrap's mounts into the engine's."""
    if how[0] == "--tmpfs":
        return ["--tmpfs", f"{place}:exec,mode=1777"]
    fields = [
        "type=bind",
        f"source={how[1]}",
        f"target={place}",
        *(["readonly"] if how[0] == "--ro-bind" else []),
    ]
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return ["--mount", line.getvalue()]
