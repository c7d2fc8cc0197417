description: Specialists draft, debate if there is more than one round, and one agent makes a synthesis.
inputs: [panel]
variables: {question: "", rounds: 1}  # The task, if there is no question.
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
  rounds: {type: integer, minimum: 1, maximum: 5, description: a number from 1 to 5}
tells: "A panel settled on this. Follow it:\n{{ steps.synthesis.output }}"
outputs:
  answer: "{{ steps.synthesis.output }}"
  drafts: "{{ steps.round.output.drafts }}"
steps:
  - id: round
    kind: component
    use: drafts
    with:
      question: "{{ question or task }}"
      panel: "{{ steps.round.output.members if steps.round.output else panel }}"
      earlier: "{{ steps.round.output.drafts if steps.round.output else [] }}"
  - {id: enough, kind: condition, if: steps.round.visit >= rounds, next: {false: round}}
  - id: synthesis
    kind: agent
    role: synthesizer
    prompt: |
      {{ question or task }}

      {% for draft in steps.round.output.drafts %}
      <answer angle="{{ steps.round.output.members[loop.index0].framing }}">
      {{ draft }}
      </answer>
      {% endfor %}
