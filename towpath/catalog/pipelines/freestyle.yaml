version: 1
id: freestyle
description: Work on an open-ended task in rounds, until a read-only decider says it is done.
purpose: build
tier: intermediate
review: decide
steps:
  - {id: write, kind: agent, role: coder, conversation: continue, prompt: "{{ task }}"}
  - {id: verify, kind: verify, next: {fail: write}}
  - id: decide
    kind: agent
    role: decider
    verdict: true
    prompt: |
      The task:

      {{ task }}

      The engineer's last report:

      {{ steps.write.output }}

      The checks pass. The change so far:

      <diff>
      {{ diff }}
      </diff>
    outcomes:
      blocked: output.decision == "blocked"
      continue: output.decision == "continue"
    feedback: "{{ output.reason }}"
    max_rounds: 8
    next: {continue: write}
