version: 1
id: implement
description: Spec, build, verify and review a change, then keep its spec.
purpose: build
tier: intermediate
variables:
  approval: false  # Whether a person approves before the work is delivered.
  min_rating: 0.8
  spec_path: ""  # The folder in which to commit the spec.
review: review
archive: "{{ spec_path }}"
steps:
  - id: architect
    kind: agent
    role: architect
    must_write: ["{{ spec_folder }}/spec.md"]
    prompt: "Write the spec for this task:\n\n{{ task }}"

  - id: develop
    kind: agent
    role: coder
    conversation: continue
    prompt: &build |
      {{ task }}

      The spec is in {{ spec_folder }}/spec.md. The change is judged on these criteria:

      {% for criterion in steps.architect.output.criteria %}
      {{ loop.index }}. {{ criterion }}
      {% endfor %}

  - {id: verify, kind: verify, next: {ok: review, fail: fix}}

  - {id: fix, kind: agent, role: coder, conversation: continue, prompt: *build, next: verify}

  - id: review
    kind: agent
    role: reviewer
    verdict: true
    criteria: steps.architect.output.criteria
    prompt: |
      Review this change. The task was:

      {{ task }}

      Its spec is in {{ spec_folder }}/spec.md.

      Checks on these files:

      {{ checks }}

      The diff against the base:

      <diff>
      {{ diff }}
      </diff>
    outcomes:
      blocker: output.comments | selectattr("severity", "eq", "blocker") | list
      rework: >-
        output.verdict == "changes" or output.rating < min_rating
        or output.criteria | rejectattr("met") | list
    feedback: |
      The reviewer rated the change {{ output.rating }}: {{ output.summary }}

      {% for comment in output.comments %}
      - {{ comment.severity }}, {{ comment.path | default("in general") }} {{ comment.line | default("") }}: {{ comment.text }}
      {% endfor %}
      {% for one in output.criteria if not one.met %}
      - not met: {{ one.criterion }} ({{ one.evidence }})
      {% endfor %}
    max_rounds: 3
    next: {blocker: fix, rework: fix}

  - id: approve
    kind: approval
    when: approval
    prompt: "Deliver {{ steps.architect.output.title }}?"
    next: {changes: fix}

  - {id: archive, kind: set, values: {archived_at: "{{ spec_path }}"}}
