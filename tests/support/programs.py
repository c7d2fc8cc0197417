"""The real programs that tests run. Agent programs come from npm, and none that the machine has is ever used."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import platformdirs
from filelock import FileLock

from towpath.workers.settings import Settings
from towpath.workers.stack.binaries import Program, obtain

PACKAGES = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.3",
    "gemini": "@google/gemini-cli@0.72.0",
    "jest": "jest@30.5.2",
    "mocha": "mocha@12.0.3",
    "vitest": "vitest@5.1.2",
}
NODE = Program("node", "nodejs", "==24.16.0", r"v(\d+)", (20,), beside="npm")
GIT_LFS = Program("git-lfs", "git-lfs", "==3.7.1", r"git-lfs/(\d+)", (3,))
NEW_NODE = replace(NODE, least=(22,))
GO = Program("go", "go-nocgo", "==1.26.3", "(never)", (1,))
FOLDER = platformdirs.user_cache_path("towpath") / "test-programs"


def path_with(*needed):
    """The PATH, with these programs on it. One that the machine lacks is fetched."""
    folders = []
    for program in needed:
        found = obtain(program, Settings().downloads)
        if found != Path(shutil.which(program.name) or "").resolve():
            folders.append(str(found.parent))
    return os.pathsep.join([*folders, os.environ["PATH"]])


def executable(name):
    return FOLDER / PACKAGES[name].replace("/", "-") / "node_modules/.bin" / name


def install(name):
    prefix = executable(name).parents[2]
    prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix / "lock"):
        if not (prefix / "complete").exists():
            own = {
                key: value
                for key, value in os.environ.items()
                if not key.startswith(("CLAUDE", "CODEX_", "GEMINI_"))
            }
            own["PATH"] = path_with(NODE)
            subprocess.run(
                ["npm", "install", "--silent", "--prefix", prefix, PACKAGES[name]], env=own, check=True
            )
            (prefix / "complete").touch()
