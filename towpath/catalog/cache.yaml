# What tools leave behind, which is never worth a snapshot even where a repository forgot to ignore it.
# A file that the repository tracks is kept whatever this says.
patterns:
  - __pycache__/
  - "*.pyc"
  - .pytest_cache/
  - .mypy_cache/
  - .ruff_cache/
  - .hypothesis/
  - .tox/
  - .venv/
  - node_modules/

# Where package managers keep what they download, under a command's home. These folders last through a run and its
# forks, so that a `setup` which starts from nothing need not fetch everything again.
downloads:
  - .cache/pip
  - .cache/uv
  - .cache/pypoetry/artifacts
  - .npm
  - .cache/yarn
  - .yarn/berry/cache
  - .bun/install/cache
  - .cargo/registry
  - go/pkg/mod
