description: Lists the ways to do the task, and binds the agents after it to the one that a person picks.
defaults: {provides: approach}
tells: |
  This approach was chosen, and you are bound by it. If it cannot work, report a blocker; do not take another.
  <approach>
  {{ chosen }}
  </approach>
outputs:
  approach: "{{ chosen }}"
  by: "{{ steps.pick.output.by }}"
steps:
  - id: propose
    kind: agent
    role: proposer
    prompt: |
      {{ task }}
      {% if asked %}

      You proposed:
      {{ steps.propose.output.approaches }}

      The person who chooses has asked these. Answer the last in `reply`, and list the approaches again, changed if need be.
      {% for question in asked %}
      - {{ question }}
      {% endfor %}
      {% endif %}
  - id: pick
    kind: choice
    prompt: "{{ steps.propose.output.reply ~ '\n\n' if steps.propose.output.get('reply') }}Which approach should be built?"
    items: steps.propose.output.approaches
    label: "{{ item.title }}"
    detail: "{{ item.plan }}\nTrade-offs: {{ item.tradeoffs }}"
    verbs: [take]
    replies: [ask, own]
    least: 1
    most: 1
    default: "{{ 'take' if index + 1 == [steps.propose.output.recommended, items | length] | min }}"
    unasked: items | length == 1 and not asked
    next: {ok: bind, own: bind, ask: note}
  - {id: note, kind: set, values: {asked: "{{ (asked or []) + [steps.pick.output.text] }}"}, next: propose}
  - id: bind
    kind: set
    values:
      chosen: >-
        {% for one in steps.pick.output.take %}{{ one.item.title }}: {{ one.item.plan }} {{ one.text }}{% endfor %}{{ steps.pick.output.text }}
  - {id: result, kind: end, message: "{{ chosen }}"}
