"""The real agent programs, from npm, in a folder of their own. None that the machine has is ever used."""

import os
import subprocess

import platformdirs
from filelock import FileLock

PACKAGES = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.3",
    "gemini": "@google/gemini-cli@0.72.0",
}
FOLDER = platformdirs.user_cache_path("towpath") / "test-programs"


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
            subprocess.run(
                ["npm", "install", "--silent", "--prefix", prefix, PACKAGES[name]], env=own, check=True
            )
            (prefix / "complete").touch()
