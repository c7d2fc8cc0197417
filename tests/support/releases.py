"""Stand-ins for other releases of Towpath."""

import shutil
from pathlib import Path

import towpath


def release(folder, change):
    """A copy of Towpath in which a run does one more thing before it waits."""
    shutil.copytree(Path(towpath.__file__).parent, folder / "towpath")
    file, line = folder / "towpath/workflows/pipeline/interpreter.py", "        assert wait\n"
    assert line in file.read_text()
    file.write_text(file.read_text().replace(line, f"{line}        {change}\n"))
    return str(folder)
