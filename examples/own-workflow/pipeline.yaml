version: 1
id: ticket
roles:
  coder: {tools: [read_ticket]}
steps:
  - {id: code, kind: agent, role: coder}
  - {id: test, kind: verify, next: {fail: code}}
  - id: policy
    kind: activity
    activity: check_policy
    task_queue: service
    with: {diff: "{{ diff }}"}
    outcomes: {objected: output.objections}
    feedback: "{{ output.objections | join(' ') }}"
    next: {objected: code}
  - {id: approve, kind: approval}
