version: 1
id: adaptive
description: Like standard, but an estimate decides whether design, review and test are worth it.
purpose: build
tier: advanced
variables:
  threshold: 0.8  # For both reviews.
  audit: false  # Whether the tester's report is audited.
  required_checks: []
  spec_path: ""  # The folder in which to commit the spec.
review: review/judge
archive: "{{ spec_path }}"
steps:
  # With no estimate, every step runs.
  - {id: estimate, kind: component, use: estimate, next: {error: design}}
  - id: design
    kind: agent
    role: architect
    must_write: ["{{ spec_folder }}/spec.md"]
    applies: {complexity: 0.4, risk: 0.6}
    prompt: "Write the spec for this task:\n\n{{ task }}"
  - id: design_review
    kind: component
    use: companion
    with: {of: "{{ steps.design }}", subject: design, threshold: "{{ threshold }}"}
    max_rounds: 2
    next: {rework: design}
  - {id: agreed, kind: set, values: {criteria: "{{ steps.design.output.criteria if steps.design.output else [] }}"}}
  - id: code
    kind: agent
    role: coder
    conversation: continue
    prompt: |
      {{ task }}
      {% if criteria %}

      The spec is in {{ spec_folder }}/spec.md. The change is judged on these criteria:
      {% for criterion in criteria %}
      {{ loop.index }}. {{ criterion }}
      {% endfor %}
      {% endif %}
  - {id: verify, kind: verify, next: {fail: code}}
  - id: review
    kind: component
    use: companion
    applies: {complexity: 0.2, risk: 0.2, impact: 0.3}
    with:
      of: "{{ steps.code }}"
      threshold: "{{ threshold }}"
      criteria: "{{ criteria }}"
      # Each criterion needs a verdict: the tester's, or the reviewer's if the task is under the tester's bar.
      verdicts: >-
        {% set rated = provided.get("estimate") %}{{ rated is not none and rated.complexity < 0.5 and rated.risk < 0.4 and rated.impact < 0.5 }}
    next: {rework: code}
  - id: test
    kind: component
    use: test
    applies: {complexity: 0.5, risk: 0.4, impact: 0.5}
    with: {requirements: "{{ criteria }}", audit: "{{ audit }}"}
  - {id: ci, kind: component, use: ci, with: {required: "{{ required_checks }}"}}
