version: 1
id: consensus
steps:
  - {id: estimate, kind: component, use: estimate}
  - id: design
    kind: component
    use: consensus
    provides: design  # So that the coder is told the answer.
    with:
      question: "How should this be built? {{ task }}"
      groups:
        - name: debate
          bar: {complexity: 0.5}
          rounds: 2
          panel: [{framing: The least code}, {framing: Failure and recovery, model: claude-opus-5-6}]
        - name: council
          bar: {risk: 0.8}
          method: vote
          panel: [{framing: Security}, {framing: Operations}, {framing: The user}]
  - {id: code, kind: agent, role: coder}
  - {id: verify, kind: verify, next: {fail: code}}
