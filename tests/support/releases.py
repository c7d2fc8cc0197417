"""Other releases of Towpath: the real ones so far, and stand-ins for later ones."""

import shutil
import subprocess
import sys
from pathlib import Path

import towpath

FIRST_RELEASE = "17e42b7c560c97ebe46d5fad0be155c451e274fc"
SECOND_RELEASE = "46ccbcda21a4805dc8c608e925c0b3f7e63fc5be"


def install_release(commit, folder):
    """Install a release from this repository's history, and give the PYTHONPATH that selects it."""
    source = f"git+{Path(__file__).parents[2].as_uri()}@{commit}"
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--compile-bytecode", "--target", folder]
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", *options, source], check=True)
    return str(folder)


def release(folder, change):
    """A copy of Towpath in which a run does one more thing before it waits."""
    shutil.copytree(Path(towpath.__file__).parent, folder / "towpath")
    file, line = folder / "towpath/workflows/pipeline/interpreter.py", "        assert wait\n"
    assert line in file.read_text()
    file.write_text(file.read_text().replace(line, f"{line}        {change}\n"))
    return str(folder)
