description: A panel drafts, then ranks the drafts without knowing whose they are.
inputs: [panel]
variables: {question: ""}
accepts:
  panel:
    description: a list of 2 to 8 members, each with a `framing` and perhaps a `model`, an `engine` and a `connection`
    type: array
    minItems: 2
    maxItems: 8
    items:
      type: object
      required: [framing]
      additionalProperties: false
      properties: {framing: {type: string}, model: {type: string}, engine: {type: string}, connection: {type: string}}
tells: "A panel voted for this. Follow it:\n{{ steps.draft.output.drafts[order[0]] }}"
outcomes: [no_ballots]
outputs:
  answer: "{{ steps.draft.output.drafts[order[0]] }}"
  drafts: "{{ steps.draft.output.drafts }}"
  scores: "{{ scores }}"
  margin: "{{ margin }}"
  dissent: "{{ steps.draft.output.drafts[order[1]] if margin < 0.1 else none }}"
steps:
  - {id: draft, kind: component, use: drafts, with: {question: "{{ question or task }}", panel: "{{ panel }}"}}
  - {id: alone, kind: set, values: {scores: [1], margin: 1, order: [0]}, when: steps.draft.output.members | length == 1, next: {ok: result, skipped: ballots}}
  - id: ballots
    kind: map
    over: steps.draft.output.members
    concurrency: 8
    join: any_ok
    steps:
      # Each voter sees another draft first, and none its own.
      - id: rank
        kind: agent
        role: voter
        model: "{{ item.model | default('') }}"
        engine: "{{ item.engine | default('') }}"
        connection: "{{ item.connection | default('') }}"
        prompt: |
          Your angle: {{ item.framing }}

          {{ question or task }}

          {% for place in range(steps.draft.output.drafts | length) %}
          {% set at = (index + place + 1) % (steps.draft.output.drafts | length) %}
          <answer number="{{ at + 1 }}">
          {{ steps.draft.output.drafts[at] }}
          </answer>
          {% endfor %}
  # A Borda count: 1 if every voter put it first, 0 if every voter put it last or left it out.
  - id: count
    kind: set
    values:
      scores: |
        {% set size, sum = steps.draft.output.drafts | length, namespace(scores=[]) %}
        {% set ballots = steps.ballots.output | selectattr("outcome", "eq", "ok") | list %}
        {% for number in range(1, size + 1) %}
        {% set draft = namespace(points=0) %}
        {% for ballot in ballots %}
        {% set ranking = ballot.steps.rank.output.ranking | select("le", size) | list %}
        {% set draft.points = draft.points + (size - 1 - ranking.index(number) if number in ranking else 0) %}
        {% endfor %}
        {% set sum.scores = sum.scores + [(draft.points / (ballots | length) / (size - 1)) | round(4)] %}
        {% endfor %}
        {{ sum.scores }}
  - id: place
    kind: set
    values:
      margin: "{{ ((scores | sort)[-1] - (scores | sort)[-2]) | round(4) }}"
      order: |
        {% set all = namespace(rows=[]) %}
        {% for score in scores %}
        {% set all.rows = all.rows + [[-score, loop.index0]] %}
        {% endfor %}
        {{ all.rows | sort | map("last") | list }}
  - {id: void, kind: end, when: scores | max == 0, outcome: no_ballots, message: no ballot ranked any draft above another}
  - id: result
    kind: end
    message: >-
      draft {{ order[0] + 1 }} won by {{ margin }}{{ "; dissent: draft " ~ (order[1] + 1) ~ " came close" if margin < 0.1 }}
