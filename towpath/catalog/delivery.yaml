# Agents' settings and memory, and Towpath's own files. New ones are ignored, so they are committed only with `git add -f`.
private:
  - .claude/
  - "**/.claude/settings.local.json"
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

pull_request:
  template_folders: [.github/, .gitea/, ./, docs/]
  template_name: '(?i)(^|/)pull_request_template(\.md|\.txt)?$'
  # Each part goes under the template's first heading that fits, or else under a heading of its own.
  sections:
    change:
      heading: What changed, and why
      fits: '(?i)^(?!.*(type|kind|test|check|breaking|changelog)).*(summary|descri|what|why|change|motivation|overview|purpose)'
    account:
      heading: The agent's account, with what it could not confirm
      fits: '(?i)notes|additional|risk|caveat'
    checks:
      heading: Checks, review and approval
      fits: '(?i)test|verif|validat'
    spec:
      heading: Spec
      fits: '(?i)\bspec(ification)?\b|design'
