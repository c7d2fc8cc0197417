# How test runners are asked for a report. The files in $hooks are those of activities/checks/hooks/.

# Runs in a check's own shell, before its command.
prelude: |
  export TOWPATH_ROOT=$PWD
  # pytest and unittest. If the check replaces PYTHONPATH, pytest writes JUnit XML instead.
  export PYTHONPATH=$hooks${PYTHONPATH:+:$PYTHONPATH}
  export TOWPATH_PYTEST="--junitxml=$hooks/../reports/pytest.xml"
  export PYTEST_ADDOPTS="$TOWPATH_PYTEST${PYTEST_ADDOPTS:+ $PYTEST_ADDOPTS}"
  export TOX_OVERRIDE="testenv.pass_env+=PYTHONPATH,TOWPATH_PYTEST${TOX_OVERRIDE:+;$TOX_OVERRIDE}"
  # node:test, Mocha, Jest and Vitest.
  export TOWPATH_NODE="--require=$hooks/report.cjs"
  export NODE_OPTIONS="$TOWPATH_NODE${NODE_OPTIONS:+ $NODE_OPTIONS}"
  if type -P node >/dev/null; then PATH=$hooks/bin:$PATH; fi
  # Go and cargo.
  export GOFLAGS="-exec=$hooks/run-tests${GOFLAGS:+ $GOFLAGS}"
  export CARGO_TARGET_{X86_64,AARCH64}_UNKNOWN_LINUX_GNU_RUNNER=$hooks/run-tests

# What asking adds to a check's output, which is taken out again.
added_output: '(?m)^-+ generated xml file: \S*\.towpath-tests\S* -+\n'

# These write JUnit XML unasked. The globs are searched if the project has one of the files.
junit:
  - {files: [pom.xml], globs: ["**/target/*-reports/TEST-*.xml"]}
  - {files: [build.gradle, build.gradle.kts, settings.gradle, settings.gradle.kts], globs: ["**/build/test-results/*/TEST-*.xml"]}

# What `run-tests` has copied. `result` is a test's outcome, and `owner` begins the lines that are one test's message.
logs:
  go:
    result: '^\x16? *--- (?P<outcome>PASS|FAIL|SKIP): (?P<name>.+) \([\d.]+s\)$'
    owner: '^\x16?=== (?:RUN|CONT|NAME) +(?P<name>.*)$'
  cargo:
    result: '^test (?P<name>.+?)(?: - should panic)? \.\.\. (?P<outcome>ok|FAILED|ignored)'
    owner: '^---- (?P<name>.+) stdout ----$|^failures:$'
outcomes: {PASS: passed, ok: passed, FAIL: failed, FAILED: failed, SKIP: skipped, ignored: skipped}
