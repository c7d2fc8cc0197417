description: After a map of rivals, keeps the files of the best that passed, as a model or a person judges.
variables:
  rivals: []  # The map's output.
  by: model  # Or person.
outputs:
  branch: "{{ steps.pick.output.take[0].item.branch }}"
  reason: "{{ steps.judge.output.reason if steps.judge.outcome == 'ok' else '' }}"
steps:
  - id: passed
    kind: set
    values:
      # One that changed nothing passes too easily.
      candidates: >-
        {{ rivals | selectattr('outcome', 'eq', 'ok') | selectattr('changed') | list
        or (rivals | selectattr('outcome', 'eq', 'ok') | list)[:1] }}
  - id: judge
    kind: agent
    role: selector
    when: by != 'person' and candidates | length > 1
    prompt: |
      The task:

      {{ task }}
      {% for one in candidates %}

      <solution number="{{ loop.index }}">
      {% for warning in one.warnings %}
      Warning: {{ warning }}
      {% endfor %}
      {{ one.diff }}
      Its author says: {{ one.account }}
      </solution>
      {% endfor %}
    next: {error: pick, blocked: pick}
  - id: pick
    kind: choice
    prompt: Which solution should be kept? `towpath checkout ID DIR --at ATTEMPT` gives the files of any.
    items: candidates
    label: "{{ item.branch }}: {{ item.diffstat }}"
    detail: "{{ item.warnings | join('\n') }}\n{{ item.account }}\n{{ item.diff }}"
    verbs: [take]
    least: 1
    most: 1
    default: "{{ 'take' if index + 1 == (steps.judge.output.best if steps.judge.outcome == 'ok' else 1) }}"
    unasked: items | length == 1 or (steps.judge.outcome == 'ok' and steps.judge.output.best <= items | length)
  - {id: take, kind: action, do: take, with: {branch: "{{ steps.pick.output.take[0].item.branch }}"}}
