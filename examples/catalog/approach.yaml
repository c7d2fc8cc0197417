version: 1
id: approach
steps:
  - {id: approach, kind: component, use: approach}
  - {id: code, kind: agent, role: coder}
  - {id: verify, kind: verify, next: {fail: code}}
