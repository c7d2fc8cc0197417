version: 1
id: frontend
description: A tester drives a browser against the project's `processes`, and its screenshots are the evidence.
steps:
  - {id: code, kind: agent, role: coder, conversation: continue, prompt: "{{ task }}"}
  - {id: verify, kind: verify, next: {fail: code}}
  - {id: test, kind: component, use: test, roles: {qa: frontend-qa}}
