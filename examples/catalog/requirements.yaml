version: 1
id: requirements
archive: "docs/specs/{{ run }}"
steps:
  - {id: clarify, kind: component, use: requirements}
  - {id: code, kind: agent, role: coder}
  - {id: verify, kind: verify, next: {fail: code}}
