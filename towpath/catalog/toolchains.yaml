# What `towpath init` knows about toolchains. `files` are globs, and other patterns are regular expressions.
# Every command is only a guess until it has passed on a copy of the repository.

ci:
  files: [".github/workflows/*.y*ml", ".gitea/workflows/*.y*ml", .gitlab-ci.yml, .circleci/config.yml]
  unless_named: '(?i)release|publish|deploy|docs|bench|nightly|fuzz'

# By the program that a toolchain needs. The first place in `declared` that names a version counts. `parts` is how many
# numbers name a series, and `newer` is tried if the project fails on the worker's own.
runtimes:
  node:
    package: nodejs
    version: node --version
    parts: 1
    newer: 24
    names: {lts/gallium: "16", lts/hydrogen: "18", lts/iron: "20", lts/jod: "22", lts/krypton: "24"}
    declared:
      - {file: .nvmrc, pattern: '^\s*v?(\d+)'}
      - {file: .node-version, pattern: '^\s*v?(\d+)'}
      - {file: .tool-versions, pattern: '^node(?:js)?\s+(\d+)'}
      - {file: mise.toml, at: [tools, node], pattern: '^(\d+)'}
      - {file: package.json, at: [volta, node], pattern: '^(\d+)'}
      - {file: package.json, at: [devEngines, runtime, version]}
      - {file: package.json, at: [engines, node]}
  python3:
    package: python
    version: python3 --version
    parts: 2
    declared:
      - {file: .python-version, pattern: '^\s*(3\.\d+)'}
      - {file: .tool-versions, pattern: '^python\s+(3\.\d+)'}
      - {file: mise.toml, at: [tools, python], pattern: '^(3\.\d+)'}
      - {file: pyproject.toml, at: [project, requires-python]}
      - {file: pyproject.toml, at: [tool, poetry, dependencies, python]}
      - {file: setup.cfg, at: [options, python_requires]}
      - {file: setup.py, pattern: 'python_requires\s*=\s*["'']([^"'']+)'}
  go:
    package: go
    version: GOTOOLCHAIN=local go version
    parts: 2
    stays_compatible: true
    declared:
      - {file: go.mod, pattern: '^go\s+(\d+\.\d+(?:\.\d+)?)', as: ">="}
      - {file: .tool-versions, pattern: '^go(?:lang)?\s+(\d+\.\d+)', as: ">="}
  cargo:
    package: rust
    version: cargo --version
    parts: 2
    stays_compatible: true
    declared:
      - {file: rust-toolchain.toml, at: [toolchain, channel], pattern: '^(\d+\.\d+)'}
      - {file: rust-toolchain, pattern: '^\s*(\d+\.\d+)'}
      - {file: .tool-versions, pattern: '^rust\s+(\d+\.\d+)'}
      - {file: Cargo.toml, pattern: '^rust-version\s*=\s*"(\d+\.\d+)', as: ">="}
  java:
    package: openjdk
    version: javac -version
    not_a_version: '(?<=javac )1\.|Picked up .*'
    parts: 1
    declared:
      - {file: .java-version, pattern: '^\D*(?:1\.)?(\d+)'}
      - {file: .tool-versions, pattern: '^java\s+\D*(\d+)'}
      - {file: pom.xml, pattern: '<(?:maven\.compiler\.(?:release|target)|release|java\.version)>(?:1\.)?(\d+)', as: ">="}
      - {file: build.gradle, pattern: 'JavaLanguageVersion\.of\((\d+)'}
      - {file: build.gradle.kts, pattern: '(?:JavaLanguageVersion\.of|jvmToolchain)\((\d+)'}

subfolders:
  manifests: [pyproject.toml, setup.py, requirements.txt, package.json, go.mod, Cargo.toml, pom.xml, "build.gradle*"]
  unless_named: >-
    (?ix)(^|/)([._].*|examples?|samples?|demos?|docs?|tests?|e2e|testdata|fixtures?|bench(marks?)?|templates?|vendor|
    third[-_]party|node_modules|website|playground)(/|$)

# How a command that checks the format becomes one that formats.
formatters:
  - {checks: '(ruff format|black)\b.* --(check|diff)', replace: ' --(check(-only)?|diff)\b', by: ''}
  - {checks: 'isort\b.* --(check|diff)', replace: ' --(check(-only)?|diff)\b', by: ''}
  - {checks: 'prettier\b.* (--check|-c|--list-different|-l)\b', replace: ' (--check|-c|--list-different|-l)\b', by: ' --write'}
  - {checks: 'oxfmt\b.* --check', replace: ' --check\b', by: ''}
  - {checks: 'biome (check|ci|format)\b(?!.*--(write|fix|apply))', replace: '^biome \w+', by: 'biome format --write'}
  - {checks: 'dprint check', replace: ' check\b', by: ' fmt'}

pre_commit:
  file: .pre-commit-config.yaml
  setup:
    - python3 -m venv ~/.local/hooks && ~/.local/hooks/bin/pip install --quiet pre-commit
    - ~/.local/hooks/bin/pre-commit install-hooks
  cache: [~/.cache/pre-commit, ~/.cache/pip, ~/.local]
  # Hooks that write. So does any that is given `--fix`.
  formatters: >-
    (?x)ruff-format|black(-jupyter)?|blacken-docs|isort|reorder-python-imports|pyupgrade|prettier|biome-format|mdformat|
    end-of-file-fixer|trailing-whitespace|clang-format|shfmt|[\w-]*fmt
  format: git ls-files -z -co --exclude-standard | xargs -0 ~/.local/hooks/bin/pre-commit run {} --files
  check: SKIP=no-commit-to-branch ~/.local/hooks/bin/pre-commit run --all-files
  install: python3 -m venv ~/.local/hooks && ~/.local/hooks/bin/pip install --quiet {}
  programs: ~/.local/hooks/bin/
  fixing: '--(unsafe-|show-)?fix|--exit-non-zero'
  on_pypi:
    ruff-format: {package: ruff, run: ruff format, writes: true}
    black: {package: black, run: black, writes: true}
    isort: {package: isort, run: isort, writes: true}
    ruff: {package: ruff, run: ruff check --no-fix, writes: false}
    ruff-check: {package: ruff, run: ruff check --no-fix, writes: false}

python:
  files: [pyproject.toml, setup.py, setup.cfg, tox.ini, "requirements*.txt", "test_*.py", "tests/*.py"]
  setup_inputs:
    [pyproject.toml, setup.py, setup.cfg, tox.ini, tox.toml, uv.lock, poetry.lock,
     "*requirements*.txt", "constraints*.txt", "requirements/*.txt"]
  compiled: ["**/*.c", "**/*.h", "**/*.cpp", "**/*.pyx", "**/*.pxd", "**/*.rs"]
  cache:
    uv: [~/.cache/uv, ~/.cache/pip, ~/.local]
    poetry: [~/.cache/pypoetry, ~/.cache/pip, ~/.local]
    pip: [~/.cache/pip]
  # For a worker that lacks uv or Poetry.
  fetch: >-
    command -v {program} || (python3 -m venv ~/.local/{program} && ~/.local/{program}/bin/pip install --quiet {program}
    && mkdir -p ~/.local/bin && ln -sf ../{program}/bin/{program} ~/.local/bin/)
  # Names of extras and dependency groups.
  for_tests: '(dev[-_])?(unit[-_]?)?test(s|ing)?'
  for_linters: 'lint(ing|ers?)?|typ(es?|ing|e[-_]?check(ing)?)|mypy|ruff|style'
  requirement_files: >-
    (?x)requirements([-_./](tests?|testing|dev|base|ci))?\.txt|(tests?|dev)[-_/]requirements\.txt
  installed_in_ci: '(pytest-[\w-]+|mock|hypothesis|ruff|mypy|flake8|black|isort)(==[\w.]+)?'
  # These turn a command of CI or tox into one for the project's own environment, with no coverage report.
  rewrites:
    - ['\{posargs:([^{}]*)\}', '\1']
    - ['\{(posargs)?\}|\[\]', '']
    - ['\{env_?python\}', python]
    - ['^(uv|poetry|pdm|hatch|pipenv) run( -[\w-]+(=\S+)?)* ', '']
    - ['^(python3? -m )?coverage run( --\S+| -p)*', python]
    - ['^python3? -m (ruff|mypy|flake8|black|isort)\b', '\1']
    - ['^(python3? -m )?py\.?test\b', python -m pytest]
    - [' --(cov-\w+|junit-?xml|color|output-format)[= ]\S+| --cov-fail-under[= ]\d+| --cov(=\S+| [^-\s]\S*)?(?= |$)', '']
    - [' (-v+|--verbose)(?= |$)', '']
  test: 'python3?( -[bW]\S*)* (-m (pytest|unittest|django test)\b|\S*(run_?tests?|manage|tests?)\.py\b)'
  default_tests: [python -m pytest -q, python -m unittest]
  # One is tried as CI runs it, or else by its `default` if the project has settings for it.
  linters:
    - {declared: 'ruff check(?!.*--fix)', table: [ruff], files: [ruff.toml, .ruff.toml], default: ruff check --no-fix .}
    - {declared: 'ruff format.*--(check|diff)', table: [ruff, format], default: ruff format --check .}
    - {declared: 'black.*--check', table: [black], default: black --check .}
    - {declared: 'isort.*--check', table: [isort], default: isort --check --skip-gitignore .}
    - {declared: 'flake8\b(?!.*--exit-zero)', table: [flake8], files: [.flake8], default: flake8 --extend-exclude .venv}
    - {declared: 'mypy\b', table: [mypy, files], default: mypy}
  # Tried last, as it is slower. tox then builds the environment from its own settings.
  tox:
    setup: [python3 -m venv .venv, .venv/bin/pip install --quiet tox, .venv/bin/tox run -e py --develop --notest]
    tests: [.venv/bin/tox run -e py --develop --skip-pkg-install]

node:
  setup_inputs: [.npmrc, .yarnrc.yml, pnpm-workspace.yaml, "patches/*.patch"]
  run_in_ci: '\b(?:npm|pnpm|yarn|bun|nr)(?: run)? ([\w:.-]+)'
  # Names of scripts, the likeliest first.
  tests: [test, 'test[:-](unit|node|ci|run|only|js|spec)', '(unit|tests?|jest|vitest|mocha)([:-]?(only|tests?))?']
  build: [build, compile]
  lint: [lint, 'lint[:-](ci|check|js)|(check|test)[:-]lint|eslint']
  types: ['type[:-]?check|types|tsc|(check|test|lint)[:-]?(types?|typescript|ts)|types?[:-]test']
  format: ['(format|fmt|prettier)[:-]check|check[:-]format']
  formats: '(format|fmt|prettier)([:-](fix|write))?'
  executing: '^(npx|bunx|(pnpm|yarn|npm)( exec| run)?) (-- )?'
  unusable: 'no test specified|--watch(All)?\b(?!=false)|--(fix|write)\b'
  runner: '((c8|nyc) )?(vitest|jest|mocha|ava|tape?|uvu|borp|node --test)\b'
  # Where `packageManager` names none, it is the first whose lock file is there and starts as one of `versions` says.
  managers:
    pnpm:
      package: pnpm
      locks: [pnpm-lock.yaml]
      versions: {"lockfileVersion: '?5": "7", "lockfileVersion: '?6": "8", "": "10"}
      locked: [pnpm install --frozen-lockfile, pnpm install --frozen-lockfile --ignore-scripts]
      unlocked: [pnpm install --no-lockfile]
      run: pnpm run {}
      in_each: pnpm --recursive run {}
      exec: pnpm exec {}
      cache: [~/.cache/pnpm, .pnpm-store/]
    yarn 2+:
      package: "@yarnpkg/cli-dist"
      locks: [yarn.lock]
      versions: {'__metadata:\s+version: [4-6]\b': "3", "__metadata:": "4"}
      locked: [yarn install --immutable, yarn install --immutable --mode=skip-build]
      unlocked: [yarn install --no-immutable]
      run: yarn run {}
      in_each: yarn workspaces foreach --all --topological run {}
      exec: yarn run {}
      cache: [~/.yarn]
    yarn:
      package: yarn
      locks: [yarn.lock]
      versions: {"": "1"}
      locked: [yarn install --frozen-lockfile, yarn install --frozen-lockfile --ignore-scripts --ignore-engines]
      unlocked: [yarn install --no-lockfile]
      run: yarn run {}
      in_each: yarn workspaces run {}
      exec: yarn run {}
      cache: [~/.cache/yarn]
    npm:
      locks: [package-lock.json, npm-shrinkwrap.json]
      locked:
        - npm ci --no-audit --no-fund
        - npm ci --no-audit --no-fund --ignore-scripts --legacy-peer-deps
        - npm install --no-audit --no-fund --no-save
      unlocked:
        - npm install --no-audit --no-fund --no-package-lock
        - npm install --no-audit --no-fund --no-package-lock --ignore-scripts --legacy-peer-deps
      run: npm run {}
      alone: npm run --ignore-scripts {}
      in_each: npm run {} --workspaces --if-present
      exec: npx --no -- {}
      cache: [~/.npm]
    bun:
      package: bun
      locks: [bun.lock, bun.lockb]
      locked: [bun install --frozen-lockfile]
      unlocked: [bun install --no-save]
      run: bun run {}
      in_each: bun run --filter '*' {}
      exec: bun run {}
      cache: [~/.bun]

# Toolchains whose commands are the same for every project.
simple:
  go:
    files: [go.mod]
    program: go
    ways: [{setup: [go mod download], tests: [go test ./...], others: [go vet ./...], formats: [go fmt ./...]}]
    setup_inputs: [go.mod, go.sum]
    cache: [~/go, ~/.cache/go-build]
  cargo:
    files: [Cargo.toml]
    program: cargo
    ways: [{setup: [cargo fetch], tests: [cargo test --offline], formats: [cargo fmt --all]}]
    setup_inputs: ["**/Cargo.toml", Cargo.lock]
    cache: [~/.cargo, /target/]
  # These two download a test runner only when they run tests, so their setup runs them.
  maven:
    files: [pom.xml]
    program: java
    packages: {mvn: maven}
    ways:
      - {setup: [mvn -B -q test -Dmaven.test.failure.ignore], tests: [mvn -B -q --offline test]}
      - {setup: [./mvnw -B -q test -Dmaven.test.failure.ignore], tests: [./mvnw -B -q --offline test]}
    setup_inputs: ["**/pom.xml"]
    cache: [~/.m2, target/]
  gradle:
    files: ["build.gradle*", "settings.gradle*"]
    program: java
    packages: {gradle: gradle}
    ways:
      - {setup: [./gradlew --no-daemon test --test-dry-run], tests: [./gradlew --no-daemon --offline test]}
      - {setup: [./gradlew --no-daemon test], tests: [./gradlew --no-daemon --offline test]}
      - {setup: [gradle --no-daemon test], tests: [gradle --no-daemon --offline test]}
    setup_inputs: ["**/*.gradle", "**/*.gradle.kts", "gradle/**", gradle.properties]
    cache: [~/.gradle, .gradle/]

# Used only when nothing above works.
otherwise:
  test_targets: [test, tests, check]
  other_targets: [lint]
  builds:
    - files: [CMakeLists.txt]
      test: cmake -B /tmp/build && cmake --build /tmp/build -j && ctest --test-dir /tmp/build --output-on-failure --no-tests=error

lacks_package: ModuleNotFoundError|fixture '\w+' not found
ran_nothing: '(?m)^Ran 0 tests|^\s*0 passing|^No tests found|^No test files found|Nothing to be done for .(test|check)s?.\.\s*\Z'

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
