version: 1
id: tester
steps:
  - {id: code, kind: agent, role: coder}
  - {id: verify, kind: verify, next: {fail: code}}
  - id: test
    kind: component
    use: test
    with: {requirements: [It does what the task says, Bad input gets a clear error], audit: true}
