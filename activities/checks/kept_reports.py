"""The test results of commits, kept on a worker so that later runs need not compute them again."""

import contextlib
import uuid
from collections.abc import Awaitable, Callable

from pydantic import ValidationError

from towpath.activities.workspace.machine import Machine
from towpath.activities.workspace.sandbox import toolchains
from towpath.contracts.base import digest
from towpath.contracts.pipeline.project import Environment
from towpath.contracts.run.tests import Report


async def kept_report(
    machine: Machine,
    environment: Environment,
    what: list[object],
    compute: Callable[[], Awaitable[Report | None]],
) -> Report | None:
    """`what` names the files and the checks. `compute` gives None if the checks could not run, which is not kept."""
    settings = environment.model_dump(mode="json", exclude={"known_failures", "protect", "granted"})
    file = machine.folder / "reports" / digest(what, settings, toolchains.environment("", ""))
    with contextlib.suppress(OSError, ValidationError):
        report = Report.model_validate_json(file.read_bytes())
        file.touch()
        return report
    computed = await compute()
    if computed is not None:
        with contextlib.suppress(OSError):
            file.parent.mkdir(exist_ok=True)
            draft = file.with_name(uuid.uuid4().hex)
            draft.write_text(computed.model_dump_json(), encoding="utf-8")
            draft.rename(file)
    return computed
