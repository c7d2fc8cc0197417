description: Rates another step's work, and sends it back if that is under a threshold.
inputs: [of]  # The producer, as "{{ steps.ID }}".
variables: {subject: code, threshold: 0.8, criteria: [], verdicts: false}  # With `verdicts`, each criterion needs one.
accepts:
  of: {type: object, required: [outcome], description: 'a step, written as "{{ steps.ID }}"'}
  subject: {enum: [code, design, spec, document]}
  threshold: {type: number, minimum: 0, maximum: 1}
  criteria: {type: array, items: {type: string}}
  verdicts: {type: boolean}
when: of.outcome not in ("skipped", none)
defaults: {max_rounds: 3}
outcomes: [rework]
must_route: [rework]
outputs:
  rating: "{{ steps.judge.output.rating }}"
  summary: "{{ steps.judge.output.summary }}"
  comments: "{{ steps.judge.output.comments }}"
steps:
  - id: judge
    kind: agent
    role: critic
    verdict: true
    criteria: criteria if verdicts else []
    prompt: |
      Review this {{ subject }}. It passes at a rating of {{ threshold }}. The task was:

      {{ task }}

      {% for criterion in criteria if not verdicts %}
      {{ "It must meet these criteria:\n" if loop.first }}- {{ criterion }}
      {% endfor %}
      Its author handed in:
      <work>
      {{ of.output }}
      </work>
      Any design or spec is in {{ spec_folder }}/.
      {% if diff %}
      Checks on these files:
      {{ checks }}
      <diff>
      {{ diff }}
      </diff>
      {% endif %}
    outcomes:
      blocker: output.comments | selectattr("severity", "eq", "blocker") | list
      low: output.rating < threshold or output.get("criteria", []) | rejectattr("met") | list
    feedback: |
      The reviewer rated your {{ subject }} {{ output.rating }}, and it passes at {{ threshold }}: {{ output.summary }}
      {% for comment in output.comments %}
      - {{ comment.severity }}, {{ comment.path | default("in general") }} {{ comment.line | default("") }}: {{ comment.text }}
      {% endfor %}
      {% for one in output.get("criteria", []) if not one.met %}
      - not met: {{ one.criterion }} ({{ one.evidence }})
      {% endfor %}
      {% if subject != "code" %}
      You handed in:
      {{ of.output }}
      {% endif %}
    next: {ok: end, blocker: rework, low: rework}
  - id: rework
    kind: end
    outcome: rework
    message: "rated {{ steps.judge.output.rating }}: {{ steps.judge.output.summary }}"
