# towpath run conditions.yaml --task "..." --service web
version: 1
id: conditions
steps:
  - {id: estimate, kind: component, use: estimate}
  - {id: threats, kind: agent, role: investigator, prompt: "What could this break? {{ task }}", applies: {risk: 0.5, impact: 0.7}}
  - {id: screens, kind: agent, role: investigator, prompt: "Which screens does this touch? {{ task }}", applies: {work: frontend}}
  - {id: code, kind: agent, role: coder}
  - {id: verify, kind: verify, next: {fail: code}}
