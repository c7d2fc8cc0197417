version: 1
id: learn
description: Propose rules for AGENTS.md, from what people have said to this repository's runs.
purpose: docs
tier: basic
variables:
  lessons: ""  # Admission fills in what people have said since the last run of `learn`.
steps:
  - {id: anything, kind: condition, if: lessons, next: {"false": nothing}}
  - id: learn
    kind: agent
    role: learner
    conversation: continue
    protect: ["*", "!AGENTS.md", "!CLAUDE.md", "!GEMINI.md", "!copilot-instructions.md"]
    prompt: "{{ task }}\n\n{{ lessons }}"
  # Agents are given no more than this of a folder's instructions.
  - id: fits
    kind: verify
    commands: ['for file in AGENTS.md CLAUDE.md; do test ! -f $file || test "$(wc -c < $file)" -le 65536; done']
    next: {ok: end, fail: learn}
  - {id: nothing, kind: end, message: people have said nothing new}
