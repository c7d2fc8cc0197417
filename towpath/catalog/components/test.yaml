description: A tester tries the change and reports, a fixer deals with what fails, and an auditor may ask for more.
variables:
  requirements: []  # The tester reads them from the task if there are none.
  audit: false
  threshold: 0.8  # For the audit.
  store: default  # For the evidence.
accepts:
  requirements: {type: array, items: {type: string}}
  audit: {type: boolean}
  threshold: {type: number, minimum: 0, maximum: 1}
defaults: {max_rounds: 3}
outcomes: [redeploy]
outputs:
  report: "{{ steps.try.output }}"
  files: "{{ steps.try.files }}"
steps:
  - id: try
    kind: agent
    role: qa
    verdict: true
    store: "{{ store }}"
    prompt: |
      Test this change. The task was:

      {{ task }}

      {% for requirement in requirements %}
      {{ "Give a verdict on each of these requirements, in this order:\n" if loop.first }}{{ loop.index }}. {{ requirement }}
      {% endfor %}
      <diff>
      {{ diff }}
      </diff>
    outcomes:
      fail: >-
        output.outcomes | selectattr("result", "eq", "fail") | list
        or output.requirements | selectattr("verdict", "eq", "unmet") | list
        or output.concerns | selectattr("severity", "eq", "blocker") | list
      incomplete: >-
        output.requirements | length < requirements | length
        or output.requirements | selectattr("verdict", "eq", "untested") | list
        or not output.outcomes | selectattr("result", "eq", "pass") | list
    feedback: |
      {% if output.requirements | length < requirements | length %}
      The report has {{ output.requirements | length }} verdicts for {{ requirements | length }} requirements.
      {% endif %}
      The tester reported: {{ output.summary }}
      {% for one in output.outcomes if one.result == "fail" %}
      - failed: {{ one.scenario }}: {{ one.observed }}
      {% endfor %}
      {% for one in output.requirements if one.verdict == "unmet" %}
      - unmet: {{ one.requirement }}: {{ one.evidence }}
      {% endfor %}
      {% for one in output.requirements if one.verdict == "untested" %}
      - untested, which is not a pass: {{ one.requirement }}: {{ one.evidence }}
      {% endfor %}
      {% for one in output.concerns %}
      - {{ one.severity }}: {{ one.text }}
      {% endfor %}
    max_rounds: 3
    next: {ok: audit, fail: fix, incomplete: try}
  - {id: fix, kind: agent, role: coder, conversation: continue, prompt: "A tester tried the change for this task:\n\n{{ task }}"}
  - {id: verify, kind: verify, next: {fail: fix}}
  - {id: stale, kind: condition, if: "'environment' in provided", next: {false: try}}
  - {id: redeploy, kind: end, outcome: redeploy, message: "it was fixed, so route `redeploy` to the step that deploys"}
  - id: audit
    kind: agent
    role: auditor
    when: audit
    prompt: |
      The task:
      {{ task }}

      The tester's report:
      {{ steps.try.output }}

      Its evidence files: {{ steps.try.files | map(attribute="name") | list }}
      <diff>
      {{ diff }}
      </diff>
    outcomes: {gaps: output.rating < threshold and output.gaps}
    feedback: |
      Your last report was:
      {{ steps.try.output }}

      It leaves these gaps. Test them, and hand in one whole report with its evidence:
      {% for gap in output.gaps %}
      - {{ gap }}
      {% endfor %}
    max_rounds: 3
    next: {ok: result, gaps: try}
  - id: result
    kind: end
    message: "{{ steps.try.output.summary }}"
