version: 1
id: escalation
description: If the team has not decided in four hours, its lead is asked.
steps:
  - {id: code, kind: agent, role: coder}
  - {id: test, kind: verify, next: {fail: code}}
  - {id: team, kind: approval, timeout: 4h, next: {ok: end, expired: lead}}
  - {id: lead, kind: approval, approvers: [lead], prompt: The team has not decided. Approve this change?}
