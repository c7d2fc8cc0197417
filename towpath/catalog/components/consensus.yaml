description: Puts a question to the group whose bar the estimate meets, or else to one agent.
inputs: [groups]
variables: {question: ""}
accepts:
  groups:
    type: array
    maxItems: 20
    items:
      type: object
      required: [name, panel]
      additionalProperties: false
      properties:
        name: {type: string}
        bar:
          type: object
          propertyNames: {enum: [complexity, risk, impact]}
          additionalProperties: {type: number, minimum: 0, maximum: 1}
        method: {enum: [panel, vote]}
        rounds: {type: integer, minimum: 1, maximum: 5, description: a number from 1 to 5}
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
tells: "This was settled before you began. Follow it:\n{{ answer }}"
outputs:
  answer: "{{ answer }}"
  group: "{{ group.name if group else none }}"
  dissent: "{{ steps.vote.output.dissent if steps.vote.outcome == 'ok' else none }}"
steps:
  # A bar is as high as the highest of its minimums that is met. A group with none always meets it, at 0.
  - id: choose
    kind: set
    values:
      group: |
        {% set best = namespace(group=none, height=-1) %}
        {% for one in groups %}
        {% for axis, least in (one.get("bar") or {"": 0}).items() %}
        {% if least > best.height and (not axis or provided.get("estimate", {}).get(axis, -1) >= least) %}
        {% set best.group, best.height = one, least %}
        {% endif %}
        {% endfor %}
        {% endfor %}
        {{ best.group }}
  - {id: alone, kind: agent, role: panelist, when: not group, prompt: "{{ question or task }}"}
  - id: panel
    kind: component
    use: panel
    when: group and group.get("method") != "vote"
    with: {question: "{{ question }}", panel: "{{ group.panel }}", rounds: "{{ group.get('rounds', 1) }}"}
  - id: vote
    kind: component
    use: vote
    when: group and group.get("method") == "vote"
    with: {question: "{{ question }}", panel: "{{ group.panel }}"}
  - id: note
    kind: set
    values:
      answer: "{{ (steps.panel.output or steps.vote.output).answer if group else steps.alone.output }}"
  - {id: result, kind: end, message: "{{ group.name if group else 'one agent' }}: {{ answer }}"}
