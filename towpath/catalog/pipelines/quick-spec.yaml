version: 1
id: quick-spec
description: Write a short spec, apply it, pass the checks, and keep the spec. No review.
purpose: build
tier: basic
variables:
  spec_path: ""  # The folder in which to commit the spec.
archive: "{{ spec_path }}"
steps:
  - id: spec
    kind: agent
    role: architect
    prompt: "Write a spec of at most one page for this task:\n\n{{ task }}"
  - id: validate
    kind: shell
    access: read
    command: |
      test -s {{ spec_folder }}/spec.md || { echo "spec.md is missing from the spec folder, or empty"; exit 1; }
      grep -qi "acceptance criteria" {{ spec_folder }}/spec.md || { echo "spec.md has no acceptance criteria"; exit 1; }
    on_interrupt: rerun
    max_rounds: 2
    next: {fail: spec}
  - id: apply
    kind: agent
    role: coder
    conversation: continue
    prompt: "Build what {{ spec_folder }}/spec.md describes. It was written for this task:\n\n{{ task }}"
  - {id: verify, kind: verify, next: {fail: apply}}
  - {id: archive, kind: set, values: {archived_at: "{{ spec_path }}"}}
