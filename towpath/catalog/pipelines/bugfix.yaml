version: 1
id: bugfix
description: Write a test that is seen to fail, then fix the bug.
purpose: bugfix
tier: basic
steps:
  # Without this, a check that was already failing would pass for proof.
  - {id: baseline, kind: verify, next: {ok: reproduce, fail: red_base}}
  - id: red_base
    kind: end
    outcome: red_base
    message: the checks fail before any change, so a new failing test would prove nothing; use the fix pipeline
  - id: reproduce
    kind: agent
    role: tester
    conversation: continue
    prompt: "Write a test that shows this bug:\n\n{{ task }}"
  - {id: red, kind: verify, expect: fail, max_rounds: 3, next: {fail: reproduce}}
  - id: fix
    kind: agent
    role: coder
    conversation: continue
    protect: steps.reproduce.tests
    prompt: |
      Fix this bug:

      {{ task }}

      A test that shows it has been added. Make it pass without changing it. Its author says:

      {{ steps.reproduce.output }}

      It fails like this:

      {{ steps.red.output.output }}
  - {id: green, kind: verify, proves: red, next: {fail: fix}}
