version: 1
id: ticket
steps:
  - {id: code, kind: agent, role: coder}
  - {id: verify, kind: verify, next: {fail: code}}
  - {id: gate, kind: approval}
