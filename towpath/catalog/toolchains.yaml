# How `towpath init` recognises a project. In each group the first entry that fits is used. An entry fits
# when one of its `files` exists (and matches `holds`, if given) and its `program` is on the PATH.
python:
  - files: [uv.lock]
    program: uv
    setup: [uv sync --frozen, uv pip install --quiet pytest]
    checks: [.venv/bin/python -m pytest -q]
    setup_inputs: [pyproject.toml, uv.lock]
    cache: [~/.cache/uv, ~/.local/share/uv]
  - files: [pyproject.toml, setup.py, setup.cfg, "requirements*.txt", "test_*.py", "tests/*.py"]
    program: python3
    setup: [python3 -m venv .venv, ".venv/bin/pip install --quiet {python_requirements}"]
    checks: [.venv/bin/python -m pytest -q]
    setup_inputs: [pyproject.toml, setup.py, setup.cfg, "requirements*.txt"]
    cache: [~/.cache/pip]
node:
  - files: [pnpm-lock.yaml]
    program: pnpm
    setup: [pnpm install --frozen-lockfile]
    checks: [pnpm test]
    setup_inputs: ["**/package.json", pnpm-lock.yaml]
  - files: [yarn.lock]
    program: yarn
    setup: [yarn install --frozen-lockfile]
    checks: [yarn test]
    setup_inputs: ["**/package.json", yarn.lock]
  - files: [package-lock.json]
    program: npm
    setup: [npm ci --no-audit --no-fund]
    checks: [npm test]
    setup_inputs: ["**/package.json", package-lock.json]
    cache: [~/.npm]
  - files: [package.json]
    holds: '"test"\s*:'
    program: npm
    setup: [npm install --no-audit --no-fund --no-package-lock]
    checks: [npm test]
    setup_inputs: ["**/package.json"]
    cache: [~/.npm]
go:
  - files: [go.mod]
    program: go
    setup: [go mod download]
    checks: [go test ./...]
    setup_inputs: [go.mod, go.sum]
    cache: [~/go, ~/.cache/go-build]
rust:
  - files: [Cargo.toml]
    program: cargo
    setup: [cargo fetch]
    checks: [cargo test --offline]
    setup_inputs: ["**/Cargo.toml", Cargo.lock]
    cache: [~/.cargo, /target/]
# The recipe for `deploy` and `dispose`, or as much of it as a file tells. It is never tried.
environment:
  - files: [Makefile]
    holds: '(?ms)(?=.*^deploy-preview\s*:)(?=.*^destroy-preview\s*:)'
    program: make
    deploy: [make deploy-preview]
    dispose: [make destroy-preview]
  - files: [compose.yaml, compose.yml, docker-compose.yaml, docker-compose.yml]
    program: docker
    deploy: ['docker compose -p "${TOWPATH_RUN//[^a-z0-9]/-}" up --build --detach --wait']
    dispose: ['docker compose -p "${TOWPATH_RUN//[^a-z0-9]/-}" down --volumes --remove-orphans']

# Used only when nothing above fits.
otherwise:
  - files: [Makefile]
    holds: '(?m)^test\s*:'
    program: make
    checks: [make test]
