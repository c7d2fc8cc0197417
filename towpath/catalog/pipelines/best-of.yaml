version: 1
id: best-of
description: Make a change several times at once, and keep the best of those that pass the checks.
purpose: build
tier: advanced
variables:
  rivals: 3
  judge: model  # Or person.
steps:
  - id: attempts
    kind: map
    over: range(1, rivals + 1) | list
    join: rivals
    steps:
      - {id: code, kind: agent, role: coder, conversation: continue, prompt: "{{ task }}"}
      - {id: verify, kind: verify, next: {fail: code}}
  - {id: keep, kind: component, use: keep-best, with: {rivals: "{{ steps.attempts.output }}", by: "{{ judge }}"}, next: check}
  # For follow-ups, and for a check that passed only by chance.
  - {id: mend, kind: agent, role: coder, conversation: continue, prompt: "{{ task }}"}
  - {id: check, kind: verify, next: {fail: mend}}
