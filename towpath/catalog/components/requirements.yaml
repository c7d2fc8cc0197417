description: Asks what the task leaves open, folds the answers into one document, and reviews that again.
variables: {recommend: true}  # Fill in the answers that common practice settles.
accepts:
  recommend: {type: boolean}
defaults: {provides: requirements}
tells: |
  {% if steps.fold.outcome == "ok" %}
  The task's requirements were settled with its owner. Read {{ spec_folder }}/requirements.md first: where it differs from the task, it wins.
  {% endif %}
outputs:
  reviews: "{{ steps.review.visit }}"
  folds: "{{ folded or 0 }}"
  document: "{{ spec_folder ~ '/requirements.md' if steps.fold.outcome == 'ok' else none }}"
steps:
  - id: review
    kind: agent
    role: analyst
    prompt: |
      {{ task }}
      {% if steps.fold.outcome %}

      Earlier questions have been settled in {{ spec_folder }}/requirements.md. Review that, and ask only what it leaves open.
      {% endif %}
    outcomes: {open: output.questions}
    feedback: ""
    max_rounds: 5  # After the sixth review a person decides.
    next: {ok: end, open: ask}
  - id: ask
    kind: choice
    prompt: Answer or dismiss each question.
    items: >-
      steps.review.output.questions | selectattr("grade", "eq", "high") | list
      + steps.review.output.questions | selectattr("grade", "eq", "medium") | list
      + steps.review.output.questions | selectattr("grade", "eq", "low") | list
    label: "({{ item.grade }}) {{ item.question }}"
    detail: "{{ item.why }}{{ '\nRecommended: ' ~ item.recommended if not (recommend and item.settled) }}"
    verbs: [answer, dismiss]
    with_text: [answer]
    least: all
    default: "{{ 'answer' if recommend and item.settled }}"
    default_text: "{{ item.recommended }}"
    unasked: recommend and not items | rejectattr("settled") | list
  - id: fold
    kind: agent
    role: scribe
    prompt: |
      The task:
      {{ task }}

      {% for one in steps.ask.output.picks %}
      Question: {{ one.item.question }}
      {{ "Answer: " ~ one.text if one.verb == "answer" else "Dismissed, and not to be asked again. " ~ one.text }}

      {% endfor %}
  - id: written
    kind: shell
    access: read
    command: 'test -s {{ spec_folder }}/requirements.md || { echo "requirements.md is missing, or empty"; exit 1; }'
    on_interrupt: rerun
    max_rounds: 2
    next: {fail: fold}
  - {id: again, kind: set, values: {folded: "{{ steps.review.visit }}"}, next: review}
