"""What `towpath init` guesses about one toolchain of a project, before it has tried anything."""

import shlex
import shutil
from dataclasses import dataclass, field, replace

from towpath.activities.workspace.sandbox.toolchains import environment


@dataclass
class Way:
    """One way to install a project and to check it."""

    setup: list[str] = field(default_factory=list)
    builds: list[str] = field(default_factory=list)
    """Each goes before the tests, if it passes."""
    tests: list[str] = field(default_factory=list)
    """The first that passes is used."""
    others: list[str] = field(default_factory=list)
    """Linters and type checkers. Each that passes is used."""
    required: list[str] = field(default_factory=list)
    """Checks that must all pass, as a model's must."""
    formats: list[str] = field(default_factory=list)
    """Each is used if it leaves the base commit as it is. Another would bury a change in unrelated edits."""
    packages: list[str] = field(default_factory=list)
    """What it needs from conda-forge, apart from its runtime."""


@dataclass
class Toolchain:
    name: str
    ways: list[Way]
    """The likeliest first."""
    setup_inputs: list[str] = field(default_factory=list)
    cache: list[str] = field(default_factory=list)
    program: str = ""
    """What must be installed for any of it to run."""
    folder: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} in {self.folder}/" if self.folder else self.name

    @property
    def has_tests(self) -> bool:
        return any(way.tests or way.required for way in self.ways)

    def moved_to(self, folder: str) -> "Toolchain":
        """Give it as seen from the repository's root, when it was found in that subfolder."""

        def there(commands: list[str]) -> list[str]:
            return [in_folder(folder, command) for command in commands]

        kinds = ("setup", "builds", "tests", "others", "formats")
        return replace(
            self,
            ways=[replace(way, **{kind: there(getattr(way, kind)) for kind in kinds}) for way in self.ways],
            setup_inputs=[f"{folder}/{pattern}" for pattern in self.setup_inputs],
            cache=[f"/{folder}{one}" if one.startswith("/") else one for one in self.cache],
            folder=folder,
        )


def is_installed(program: str) -> bool:
    """Tell whether a project's commands would find that program of the worker's."""
    return bool(shutil.which(program, path=environment("", "")["PATH"]))


def in_folder(folder: str, command: str) -> str:
    return f"cd {shlex.quote('./' + folder)} && {command}" if folder else command
