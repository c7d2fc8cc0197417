version: 1
id: standard
description: Design, code, review and test. With --deliver pr or auto, also CI; with auto, the merge policy.
purpose: build
tier: intermediate
variables:
  threshold: 0.8  # For both reviews.
  audit: false  # Whether the tester's report is audited.
  required_checks: []
  spec_path: ""  # The folder in which to commit the spec.
review: review/judge
archive: "{{ spec_path }}"
steps:
  - id: design
    kind: agent
    role: architect
    must_write: ["{{ spec_folder }}/spec.md"]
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
    with: {of: "{{ steps.code }}", threshold: "{{ threshold }}", criteria: "{{ criteria }}"}
    next: {rework: code}
  - id: test
    kind: component
    use: test
    with: {requirements: "{{ criteria }}", audit: "{{ audit }}"}
  - {id: ci, kind: component, use: ci, with: {required: "{{ required_checks }}"}}
