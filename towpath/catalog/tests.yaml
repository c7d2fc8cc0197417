# How Towpath recognises tests, and changes that weaken them. All are regular expressions.

# Paths.
test_case: '(^|/)(test_[^/]*|tests?\.\w+|[^/]*[._-](test|spec)\.\w+|[^/]*Tests?\.(java|kt|cs|php|swift))$'
test_folder: '(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)/'
document: '\.(md|rst|adoc)$'
check_settings: >-
  (?x)(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|setup\.cfg|\.coveragerc|\.?ruff\.toml|\.?mypy\.ini
  |\.flake8|\.pylintrc|(site|user)customize\.py|(GNUm|M|m)akefile|[Jj]ustfile|Taskfile\.ya?ml|towpath\.ya?ml
  |\.pre-commit-config\.yaml|(jest|vitest|playwright|cypress|karma|ava|eslint)\.conf[^/]*|\.mocharc[^/]*
  |\.eslint(rc[^/]*|ignore)|tsconfig[^/]*\.json|\.rspec|phpunit\.xml[^/]*|\.golangci\.ya?ml|\.gitlab-ci\.yml
  |Jenkinsfile)$|(^|/)(\.github/workflows|\.gitea/workflows|\.circleci|\.ci|\.towpath/pipelines)/
# A file that a check's command names counts as one of its scripts if it has such a name.
check_script: '\.(sh|bash)$|(^|/)[^/]*(test|check|lint|verify)[^/]*$'
lock_file: '\.lockb?$|-lock\.(json|yaml)$|^npm-shrinkwrap\.json$|^requirements[^/]*\.txt$'

# The parts of a manifest that say how checks run.
manifests:
  pyproject.toml: [tool.pytest, tool.coverage, tool.tox, tool.ruff, tool.mypy, tool.pyright, tool.pylint, tool.poe]
  package.json: [scripts, jest, mocha, ava, nyc, c8, eslintConfig]

# Lines.
definition: '^(async\s+)?def test\w*|^func Test|^#\[(\w+::)?test\b|^@Test\b|^(it|test|specify)[(\s]\s*["''`]'
assertion: '(?i)\b(assert|expect|should|require\.|raises|t\.(equal|deepEqual|same|ok|is|throws|Error|Fatal))'
skip: >-
  (?x)mark\.(skip|xfail)|pytest\.(skip|xfail|importorskip|exit)\(|unittest\.(skip|expectedFailure)|[sS]kipTest\b
  |^@(skip|expectedFailure|Disabled|Ignore)|__test__\s*=\s*False|collect_ignore|--deselect|\#\[ignore|\bt\.Skip
  |\b(it|test|describe|context|suite|t|this)\.(skip|only|todo)\b|^(x(it|test|describe)|f(it|describe))[(\s]\s*["'`]
  |^(it|test|describe)\(.*\b(skip|todo):
early_return: '^return;?$'
# Lines whose removal changes no test.
inert: '^(#(?!\[)|//|/?\*|import\b|from\s+\S+\s+import\b|use\s|[\W_]*$)'
