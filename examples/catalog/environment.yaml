# It needs an `environment` in towpath.yaml.
version: 1
id: environment
roles:
  qa: {network: true}
steps:
  - {id: code, kind: agent, role: coder}
  - {id: verify, kind: verify, next: {fail: code}}
  - {id: deploy, kind: component, use: deploy}
  - {id: test, kind: component, use: test, needs: [environment], next: {redeploy: deploy}}
  - {id: dispose, kind: component, use: dispose}
