description: Each member of a panel answers a question alone, all at once. It is a part of `panel` and `vote`.
inputs: [question, panel]
variables: {earlier: []}  # The round before, to argue with.
outputs:
  # A member that failed has no draft, and is left out of `members`.
  drafts: "{{ steps.members.output | selectattr('outcome', 'eq', 'ok') | map(attribute='steps.draft.output') | list }}"
  members: "{{ steps.members.output | selectattr('outcome', 'eq', 'ok') | map(attribute='item') | list }}"
steps:
  - id: members
    kind: map
    over: panel
    concurrency: 8
    join: any_ok
    steps:
      - id: draft
        kind: agent
        role: panelist
        model: "{{ item.model | default('') }}"
        engine: "{{ item.engine | default('') }}"
        connection: "{{ item.connection | default('') }}"
        prompt: |
          Your angle: {{ item.framing }}

          {{ question }}
          {% if earlier %}

          The panel's answers so far are below. Say where the others are wrong and where they are right, then give your whole answer again.
          {% for draft in earlier %}
          <answer from="{{ 'you' if loop.index0 == index else 'member ' ~ loop.index }}">
          {{ draft }}
          </answer>
          {% endfor %}
          {% endif %}
