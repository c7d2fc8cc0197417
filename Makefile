PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Some shells export NAME, so it counts only on the command line.
NAME :=
PYTEST := $(BIN)/python -m pytest -q --dist worksteal
# The tests start Python hundreds of times.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test slow browser lint coverage chaos projects soak containers bench generated fixtures

help:
	@sed -n 's/^\([a-z]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-11s %s\n", $$1, $$2}'

demo: $(READY) ## Fix a bug, survive a kill and fork, with a scripted model
	$(BIN)/towpath demo

test: $(READY) ## Unit tests, recorded histories, and a journey through each feature
	$(PYTEST) -n 3 -m 'not slow'

slow: $(READY) ## All other tests. Needs Chromium, PgBouncer, GnuPG and ssh-keygen
	$(PYTEST) -n 3 -m 'slow and not containers'

browser: $(READY) ## Only those of `slow` that need Chromium, on the PATH or in CHROMIUM
	$(PYTEST) -n 2 -m browser

lint: $(READY) ## ruff, mypy, and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

coverage: $(READY) ## `test` and `slow`, with the lines that they reach
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest -q -n 3 -m 'not containers'
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report --skip-covered

chaos: $(READY) ## Kill and freeze every part. SEED lists the seeds, and FAULTS is the number for each
	$(PYTEST) -s soaks/test_chaos.py

projects: $(READY) ## `init` and runs on real releases from PyPI and npm
	$(PYTEST) -s soaks/test_real_projects.py

NEEDS_deploy := kubernetes-validate
NEEDS_llama := gguf huggingface-hub
soak: $(READY) ## Another file of soaks/, as in NAME=long_run
	@test -n "$(NAME)" || { echo "Give NAME, one of:" $(patsubst soaks/test_%.py,%,$(wildcard soaks/test_*.py)); exit 2; }
	$(if $(NEEDS_$(NAME)),$(BIN)/uv pip install --quiet --python $(BIN)/python $(NEEDS_$(NAME)))
	$(PYTEST) -s soaks/test_$(NAME).py

containers: $(READY) ## The sandboxes and deploy/Dockerfile on rootless podman, as an ordinary user
	$(BIN)/python -m tests.support.ordinary_user $(PYTEST) -p no:cacheprovider soaks/test_worker_image.py \
		tests/e2e/projects/test_sandboxes.py tests/e2e/projects/test_images.py tests/e2e/projects/test_postgres.py

bench: $(READY) ## Overhead beside the peers; or NAME=bill, scale, limits or recovery
ifeq ($(filter-out bill,$(NAME)),)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .peers
	$(BIN)/uv pip install --quiet --python .peers/bin/python --compile-bytecode -r benchmarks/peers.txt
endif
	$(BIN)/python -m benchmarks.$(or $(NAME),overhead)

generated: $(READY) ## Write docs/schemas/, docs/errors.md and requirements.lock again
	$(BIN)/towpath schema pipeline > docs/schemas/pipeline.json
	$(BIN)/towpath schema chain > docs/schemas/chain.json
	$(BIN)/towpath schema project > docs/schemas/project.json
	sed -i.old '/^- /,$$d' docs/errors.md && rm docs/errors.md.old
	$(BIN)/python -c 'from towpath.contracts import error_codes; print(error_codes.as_markdown())' >> docs/errors.md
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --group dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock

fixtures: $(READY) ## Record this version's histories and database. Never run it under a released version
	$(BIN)/python -m tests.releases.record

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Towpath needs Python 3.11+; set PYTHON")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check "$$(grep '^uv==' requirements.lock)"
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e . \
		|| $(BIN)/pip install --quiet -r requirements.lock -e .
	touch $@
