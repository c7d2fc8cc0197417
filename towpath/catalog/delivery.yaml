# New files that are never committed, as gitignore patterns: agents' memory and Towpath's own files.
never:
  - .claude/
  - CLAUDE.local.md
  - .codex/
  - .gemini/
  - .aider*
  - /.towpath/
  - /towpath.yaml
  - /towpath.yml

# The lock files that may change outside a run's scope, once this manifest in it has.
locks:
  package.json: [package-lock.json, pnpm-lock.yaml, yarn.lock, bun.lock]
  pyproject.toml: [uv.lock, poetry.lock, pdm.lock]
  Cargo.toml: [Cargo.lock]
  go.mod: [go.work.sum]
  Gemfile: [Gemfile.lock]

# The class of a changed path is the first that fits, and otherwise `source`.
classes:
  schema: '(^|/)(migrations?|migrate|alembic)/|\.(sql|proto|graphql|prisma)$|(^|/)(schema|openapi)\.\w+$'
  dependency: '(^|/)(package(-lock)?\.json|pnpm-lock\.yaml|[^/]*\.lock|requirements[^/]*\.txt|pyproject\.toml|go\.(mod|sum)|Cargo\.toml|Gemfile|pom\.xml)$'
  test: '(^|/)(tests?|__tests__)/|(^|/)test_[^/]*$|[._](test|spec)\.\w+$'
  docs: '\.(md|rst|adoc)$|(^|/)(LICENSE|CHANGELOG)$'
  config: '(^|/)\.[^/]+|\.(ya?ml|toml|ini|cfg|conf|json|tf)$|(^|/)(Dockerfile|Makefile)$'
