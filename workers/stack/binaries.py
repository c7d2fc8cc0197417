"""Programs that Towpath needs: a suitable one that is installed, else a pinned one from conda-forge."""

import asyncio
import glob
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from towpath.contracts.errors import Unavailable
from towpath.contracts.text import preview


@dataclass(frozen=True)
class Program:
    name: str
    package: str
    pinned: str
    version: str
    """Finds the version in what `--version` prints."""
    least: tuple[int, ...]
    below: tuple[int, ...] = (10**6,)
    elsewhere: str = ""
    """Where distributions put it, off the PATH."""
    beside: str = ""

    def suits(self, path: str) -> bool:
        try:
            said = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=20).stdout
        except (OSError, subprocess.TimeoutExpired):
            return False
        found = re.search(self.version, said)
        whole = not self.beside or Path(path).resolve().with_name(self.beside).exists()
        return bool(found and whole and self.least <= tuple(map(int, found[1].split("."))) < self.below)


TEMPORAL = Program("temporal", "temporalio-cli", "==1.7.0", r"Server (\d+\.\d+)", (1, 31))
POSTGRES = Program(
    "postgres",
    "postgresql",
    "==18.6",
    r"\) (\d+)",
    (14,),
    elsewhere="/usr/lib/postgresql/*/bin/postgres",
    beside="initdb",
)
BUBBLEWRAP = Program("bwrap", "bubblewrap", "==0.11.1", r"bubblewrap (\d+\.\d+)", (0, 6))


def obtain(program: Program, cache: Path) -> Path:
    installed = [shutil.which(program.name), *sorted(glob.glob(program.elsewhere), reverse=True)]
    found = next((path for path in installed if path and program.suits(path)), None)
    if found:
        return Path(found).resolve()
    prefix = cache / f"{program.package}-{program.pinned.split()[0].strip('>=*.')}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            print(f"Fetching {program.package} {program.pinned.strip('=')} from conda-forge", file=sys.stderr)
            asyncio.run(_install(program, prefix))
            (prefix / "complete").touch()
    return prefix / "bin" / program.name


async def _install(program: Program, prefix: Path) -> None:
    import rattler

    try:
        spec = f"{program.package} {program.pinned}"
        machine = rattler.VirtualPackage.detect()
        gateway = rattler.Gateway(cache_dir=prefix.parent / "index")
        records = await rattler.solve(["conda-forge"], [spec], gateway=gateway, virtual_packages=machine)
        await rattler.install(
            records, prefix, cache_dir=prefix.parent / "packages", show_progress=sys.stderr.isatty()
        )
    except Exception as error:  # Its errors share no base class.
        message = (
            f"cannot fetch {program.package} from conda-forge ({preview(str(error))}); "
            f"install {program.name} yourself"
        )
        raise Unavailable(message) from None


def bubblewrap(cache: Path) -> Path | None:
    try:
        return obtain(BUBBLEWRAP, cache) if sys.platform == "linux" else None
    except Unavailable:
        return None
