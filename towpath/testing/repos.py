"""Small real repositories."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path


def git(repo: Path, *arguments: str) -> str:
    """Run git with no one's configuration, and a fixed author and date."""
    fixed = {"NAME": "Test", "EMAIL": "test@localhost", "DATE": "2020-01-01T00:00:00Z"}
    environment = {
        f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in fixed.items()
    }
    environment |= {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *arguments], cwd=repo, env=environment, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"git {' '.join(arguments)} failed: {done.stderr.decode(errors='replace')}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def make_repo(path: Path, files: Mapping[str, str | bytes]) -> Path:
    """Commit these files on `main`, in a repository that is made if need be."""
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "--quiet", "--initial-branch=main")
    git(path, "add", "--all", "--force")
    git(path, "commit", "--quiet", "--allow-empty", "--message=Add files")
    return path
