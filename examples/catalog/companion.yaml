version: 1
id: companion
roles:
  editor: {extends: critic, append: Judge it as a newcomer to the project would read it.}
steps:
  - {id: write, kind: agent, role: investigator, prompt: "Write a guide: {{ task }}"}
  - id: edit
    kind: component
    use: companion
    roles: {critic: editor}
    with: {of: "{{ steps.write }}", subject: document, threshold: 0.9}
    max_rounds: 1
    next: {rework: write}
