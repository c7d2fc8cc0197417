version: 1
id: baseline
description: One agent with a shell and nothing else, for an evaluation to compare others with.
purpose: build
tier: advanced
unverified: true
steps:
  - {id: work, kind: agent, role: shell-coder, prompt: "{{ task }}"}
