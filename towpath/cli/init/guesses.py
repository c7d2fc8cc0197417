"""What `towpath init` guesses about one toolchain of a project, before it has tried anything."""

from dataclasses import dataclass, field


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
    """Checks that are written whether they pass or not, as a model's are."""


@dataclass
class Toolchain:
    name: str
    ways: list[Way]
    """The likeliest first."""
    setup_inputs: list[str] = field(default_factory=list)
    cache: list[str] = field(default_factory=list)
    program: str = ""
    """What must be installed for any of it to run."""
    uses_proxy: bool = True
    """Whether its package manager follows HTTPS_PROXY, which `network: packages` needs."""
