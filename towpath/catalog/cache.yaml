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
