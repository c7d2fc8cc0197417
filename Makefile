PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# The tests start Python hundreds of times.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo unit test slow browser containers image projects evals llama deploy-check bench bench-scale bench-limits lint chaos soak accept timings fixtures schemas lock

demo: $(READY)
	$(BIN)/towpath demo

# Needs no server.
unit: $(READY)
	$(BIN)/python -m pytest -q -n 2 --dist worksteal tests/unit

test: $(READY)
	$(BIN)/python -m pytest -q -n 3 --dist worksteal -m 'not slow and not browser and not containers'

# The tests that do not fit in ten minutes beside the others. Needs PgBouncer, GnuPG and ssh-keygen.
slow: $(READY)
	$(BIN)/python -m pytest -q -n 3 --dist worksteal -m 'slow and not containers'

# Needs Chromium on the PATH, or its path in CHROMIUM.
browser: $(READY)
	$(BIN)/python -m pytest -q -m browser

# The sandboxes and `processes` as an ordinary user. Needs podman, with runc, uidmap and slirp4netns.
containers: $(READY)
	$(BIN)/python -m tests.support.ordinary_user $(BIN)/python -m pytest -q -p no:cacheprovider \
		tests/e2e/projects/test_sandboxes.py tests/e2e/projects/test_images.py tests/e2e/projects/test_postgres.py

# Builds deploy/Dockerfile and does a run on its worker. Needs the same, mmdebstrap, Debian's packages and PyPI.
image: $(READY)
	$(BIN)/python -m tests.support.ordinary_user $(BIN)/python -m pytest -q -p no:cacheprovider soaks/test_worker_image.py

# `init` and a run on real projects from PyPI and npm, and toolchains from mise. Needs those, and conda-forge.
projects: $(READY)
	$(BIN)/python -m pytest -q -s soaks/test_real_projects.py

# An evaluation with scripted entrants on the clones that EVAL_REPOS lists. Needs their package registries.
evals: $(READY)
	$(BIN)/python -m pytest -q -s soaks/test_real_evals.py

# The model protocols against llama.cpp. Needs PyPI, conda-forge and Hugging Face.
llama: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python gguf huggingface-hub
	$(BIN)/python -m pytest -q -s soaks/test_llama.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Kills and freezes two workers, Temporal and Postgres. SEED lists the seeds, and FAULTS is the number for each.
chaos: $(READY)
	$(BIN)/python -m pytest -q -s soaks/test_chaos.py

# One run of 5,000 turns, and one chain of 500 specs.
soak: $(READY)
	$(BIN)/python -m pytest -q -s soaks/test_long_run.py soaks/test_long_chain.py

# Installs Towpath elsewhere and runs it on real packages and a real S3 server. Needs PyPI, npm and conda-forge.
accept: $(READY)
	$(BIN)/python -m pytest -q -s soaks/test_real_packages.py soaks/test_s3.py

# Validates deploy/, runs its topology as plain processes, and follows the runbook's restore. Needs Prometheus's promtool.
deploy-check: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python kubernetes-validate
	$(BIN)/python -m pytest -q soaks/test_deploy.py soaks/test_backup.py

# Beside pydantic-ai on DBOS and on Temporal, LangGraph and a bare loop, which get an environment of their own.
bench: $(READY)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .peers
	$(BIN)/uv pip install --quiet --python .peers/bin/python --compile-bytecode -r benchmarks/peers.txt
	$(BIN)/python -m benchmarks.overhead

bench-scale: $(READY)
	$(BIN)/python -m benchmarks.scale

bench-limits: $(READY)
	$(BIN)/python -m benchmarks.limits

timings: $(READY)
	$(BIN)/python -m benchmarks.recovery

# Records this version's histories and database. Never run it under a version that has been released.
fixtures: $(READY)
	$(BIN)/python -m tests.releases.record

schemas: $(READY)
	$(BIN)/towpath schema pipeline > docs/schemas/pipeline.json
	$(BIN)/towpath schema chain > docs/schemas/chain.json
	$(BIN)/towpath schema project > docs/schemas/project.json
	sed -i.old '/^|/d' docs/errors.md && rm docs/errors.md.old
	$(BIN)/python -c 'from towpath.contracts import error_codes; print(error_codes.as_markdown())' >> docs/errors.md

lock: $(READY)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --group dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Towpath needs Python 3.11+; set PYTHON")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check "$$(grep '^uv==' requirements.lock)"
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e . \
		|| $(BIN)/pip install --quiet -r requirements.lock -e .
	touch $@
