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
  - "*.egg-info/"

# The next four lists tell which ignored files are no part of an agent's work, so that no run waits for them.
tools: [.git/, .cache/, .gradle/, .next/, .nuxt/, .svelte-kit/, .turbo/, .parcel-cache/, .nyc_output/, .nox/, .eggs/,
        .yarn/, .terraform/, .dart_tool/, .bundle/, .ipynb_checkpoints/, htmlcov/, CMakeFiles/, test-results/,
        playwright-report/, .claude/settings.local.json, CLAUDE.local.md, .aider*]
# A folder that holds one of these is a cache, an environment or a build tree.
marks: [CACHEDIR.TAG, pyvenv.cfg, CMakeCache.txt, conda-meta/]
# A folder with one of these names is build output, at the top of the repository or beside a manifest.
outputs: [dist, build, _build, target, out, obj, coverage, site, _site]
manifests: [package.json, pyproject.toml, setup.py, Cargo.toml, go.mod, pom.xml, build.gradle, build.gradle.kts,
            Makefile, CMakeLists.txt, mix.exs, conf.py]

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
  - .m2/repository
  - .m2/wrapper
  - .gradle/caches
  - .gradle/wrapper
  - .cache/node/corepack
  - .cache/pnpm
  - .local/share/pnpm/store
