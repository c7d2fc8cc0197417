version: 1
id: follow-ups
steps:
  - {id: code, kind: agent, role: noting-coder}
  - {id: verify, kind: verify, next: {fail: code}}
  - {id: rest, kind: component, use: follow-ups, with: {of: "{{ steps.code }}"}}
