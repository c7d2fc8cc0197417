"""Trying all of a repository's toolchains, side by side."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from towpath.cli.init import detect, runtimes
from towpath.cli.init.choose import Choice, choose
from towpath.cli.init.declared import Declared
from towpath.cli.init.formatters import pre_commit_toolchain
from towpath.cli.init.guesses import Toolchain, Way, in_folder
from towpath.cli.init.trial_copy import TrialCopy
from towpath.contracts.pipeline.project import Environment

_AT_ONCE = 3


class Survey:
    def __init__(
        self, copy: TrialCopy, project: Declared, on_progress: Callable[[list[Choice]], None]
    ) -> None:
        self._copy = copy
        self._project = project
        self._on_progress = on_progress
        self._choices: dict[str, Choice] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def run(self, drafted: dict[str, Any]) -> list[Choice]:
        found = [*detect.toolchains(self._project), *detect.in_subfolders(self._project)]
        programs = dict.fromkeys(one.program for one in found)
        hooks = pre_commit_toolchain(self._project)
        work = [self._try_all([one for one in found if one.program == program]) for program in programs]
        await asyncio.gather(*work, *([self._try([hooks], [])] if hooks and found else []))
        for last in (_with_draft(detect.last_resort(self._project), drafted), _of_draft(drafted)):
            if last and not any(one.works and one.toolchain.has_tests for one in self._choices.values()):
                await self._try([last], [])
        return self._in_order()

    async def _try_all(self, toolchains: list[Toolchain]) -> None:
        """Try those of one runtime. The root's commands cover the subfolders, as in a workspace, if they work."""
        for group in ([one for one in toolchains if bool(one.folder) == below] for below in (False, True)):
            tried: list[list[Choice]] = []
            for runtime in await self._runtimes(group) if group else []:
                tried.append(await self._try(group, runtime))
                if all(one.works or one.is_too_slow for one in tried[-1]):
                    break
            # A project has one version of a runtime, so all of the group get the same.
            best = max(tried, key=lambda choices: sum(one.works for one in choices), default=[])
            for choice in best:
                self._note(choice)
            if any(one.works for one in best):
                return

    async def _runtimes(self, group: list[Toolchain]) -> list[list[str]]:
        program = group[0].program
        command = runtimes.version_command(program)
        if command is None or self._copy.image:
            return [[]]
        # A version manager goes by the project's files, so the worker's own is asked in a clone.
        async with self._copy.trial(program, Environment()) as trial:
            printed = await trial.output_of(in_folder(group[0].folder, command))
        folders = [*(one.folder for one in group), ""]
        projects = [Declared(self._project.folder / folder) for folder in folders]
        return runtimes.runtimes_to_try(program, projects, printed)

    async def _try(self, toolchains: list[Toolchain], runtime: list[str]) -> list[Choice]:
        async def try_one(toolchain: Toolchain) -> Choice:
            async with self._turns:
                choice = await choose(self._copy, toolchain, runtime, self._note)
            self._note(choice)
            return choice

        return await asyncio.gather(*map(try_one, toolchains))

    def _note(self, choice: Choice) -> None:
        self._choices[choice.toolchain.label] = choice
        self._on_progress(self._in_order())

    def _in_order(self) -> list[Choice]:
        """Give them in an order that does not depend on which was the quickest."""
        return sorted(
            self._choices.values(),
            key=lambda one: (one.toolchain.has_tests, one.toolchain.folder, one.toolchain.name),
        )


def _with_draft(toolchain: Toolchain | None, drafted: dict[str, Any]) -> Toolchain | None:
    """A Makefile tells nothing of what to install, so a model's setup goes with it."""
    if toolchain is None:
        return None
    ways = [replace(way, setup=drafted.get("setup", [])) for way in toolchain.ways]
    return replace(
        toolchain, ways=ways, setup_inputs=drafted.get("setup_inputs", []), cache=drafted.get("cache", [])
    )


def _of_draft(drafted: dict[str, Any]) -> Toolchain | None:
    if "checks" not in drafted:
        return None
    return _with_draft(Toolchain("the model's draft", [Way(required=drafted["checks"])]), drafted)
