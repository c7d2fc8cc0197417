# What follows a plan's steps: every check again, on all of their work together.
version: 1
id: plan
steps:
  - {id: verify, kind: verify, next: {ok: end, fail: repair}}
  - id: repair
    kind: agent
    role: coder
    conversation: continue
    prompt: "The steps of this plan were built apart, and have been merged. Make them work together.\n\n{{ task }}"
    next: verify
