version: 1
id: fix
description: Make a change, and correct it until the project's checks pass.
purpose: build
tier: basic
steps:
  - {id: code, kind: agent, role: coder, conversation: continue, prompt: "{{ task }}"}
  - {id: verify, kind: verify, next: {fail: code}}
