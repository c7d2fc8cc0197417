# towpath run ci.yaml --task "..." --deliver pr
version: 1
id: ci
steps:
  - {id: code, kind: agent, role: coder}
  - {id: verify, kind: verify, next: {fail: code}}
  - {id: ci, kind: component, use: ci}
