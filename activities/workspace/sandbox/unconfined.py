"""No sandbox, for an operator who sets TOWPATH_SANDBOX=none. Commands get only a scratch home and a supervisor."""

import shutil
import sys
import tempfile
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from towpath.activities.runtime.settings import WorkerSettings
from towpath.activities.workspace.sandbox import toolchains
from towpath.activities.workspace.sandbox.command import CommandSpec
from towpath.activities.workspace.sandbox.job import Job
from towpath.activities.workspace.sandbox.loopback import Loopback
from towpath.activities.workspace.sandbox.mounts import own_dotfiles

_SUPERVISOR = Path(__file__).with_name("supervisor.py")


class Unconfined:
    description = "none, by the operator's choice: commands run as the worker's user"
    confined = False
    problem = ""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings

    def workspace_path(self, folder: Path) -> str:
        return str(folder)

    def objects_path(self, objects: Path) -> str:
        return str(objects)

    async def start(self, spec: CommandSpec) -> Job:
        home = Path(tempfile.mkdtemp(prefix="towpath-home-"))
        spec = replace(spec, dotfiles=toolchains.dotfiles(self._settings.home) | spec.dotfiles)
        for name, kept in (spec.homes | own_dotfiles(spec)).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(kept)
        environment = toolchains.environment(str(home), str(spec.folder))
        environment["PATH"] = f"{home}/.local/bin:{environment['PATH']}"
        numbers = map(str, [self._settings.command_file_mb, *spec.descriptors])
        argv = [sys.executable, "-I", "-S", str(_SUPERVISOR), spec.command, *numbers]
        job = await Job.start(argv, spec, environment | spec.variables | spec.secrets, self._settings)
        job.when_gone(lambda: shutil.rmtree(home, ignore_errors=True))
        return job

    def loopback(self, outside: bool, private: bool) -> AbstractAsyncContextManager[Loopback]:
        return nullcontext(Loopback())
