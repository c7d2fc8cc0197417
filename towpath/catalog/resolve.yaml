# Runs on a merge commit whose files hold conflict markers.
version: 1
id: resolve
unverified: true  # The merge itself runs the checks once more before the branch moves.
steps:
  - id: resolve
    kind: agent
    role: coder
    conversation: continue
    prompt: >-
      HEAD is a merge with conflict markers left in it. Resolve each conflict so that what both sides meant
      is kept. {{ task }}
  - id: markers
    kind: verify
    commands: ["! git grep -n -E '^(<{7}|>{7}) ([0-9a-f]{40}|the (target|change), )'"]
    next: {fail: resolve}
  - {id: verify, kind: verify, next: {fail: resolve}}
  # Left out unless the change itself was approved.
  - {id: approve, kind: approval, prompt: "An agent resolved a conflict in an approved change. Merge it so?", next: {changes: resolve}}
