description: Puts a coder's follow-ups and questions to a person, and gives the queued ones one pass, three at most.
inputs: [of]  # A step with the role noting-coder, as "{{ steps.ID }}".
variables: {file_to: FOLLOW-UPS.md}  # Where filed ones go if the repository is on no forge.
accepts:
  of:
    description: 'a step with the role noting-coder, written as "{{ steps.ID }}"'
    type: object
    required: [output]
    properties: {output: {type: [object, "null"], required: [follow_ups]}}
when: of.output and (of.earlier + [of.output]) | selectattr("follow_ups") | list
outputs:
  passes: "{{ passes }}"
  decided: "{{ decided }}"
steps:
  - id: start
    kind: set
    values:
      open: "{{ (of.earlier + [of.output]) | sum(attribute='follow_ups', start=[]) | unique(attribute='title') | list }}"
      passes: 0
      decided: []
  - {id: more, kind: condition, if: passes < 3, next: {true: sort, false: last}}
  - &sort
    id: sort
    kind: choice
    prompt: Say what happens to each. Those that you queue or answer get one more pass together.
    items: open
    label: "({{ item.kind }}) {{ item.title }}"
    detail: "{{ item.detail }}"
    verbs: [queue, answer, file, dismiss]
    with_text: [answer]
    least: all
    next: note
  - {<<: *sort, id: last, prompt: The three passes are used up. File or dismiss each., verbs: [file, dismiss], with_text: []}
  - id: note
    kind: set
    values:
      picks: "{{ (steps.sort if passes < 3 else steps.last).output.picks }}"
      decided: "{{ decided + (steps.sort if passes < 3 else steps.last).output.picks }}"
  - id: gather
    kind: set
    values:
      queued: "{{ picks | selectattr('verb', 'in', ['queue', 'answer']) | list }}"
      issues: |
        {% set all = namespace(issues=[]) %}
        {% for one in picks if one.verb == "file" %}
        {% set all.issues = all.issues + [{"title": one.item.title, "body": (one.item.detail ~ "\n\n" ~ one.text) | trim}] %}
        {% endfor %}
        {{ all.issues }}
  - id: file
    kind: action
    do: file_issues
    when: issues
    with: {issues: "{{ issues }}"}
    next: {ok: any, unavailable: write}
  - id: write
    kind: shell
    command: |
      mkdir -p "$(dirname -- {{ file_to }})"
      {% for one in issues %}
      printf '## %s\n\n%s\n\n' {{ one.title }} {{ one.body }} >> {{ file_to }}
      {% endfor %}
    on_interrupt: rerun
  - {id: recheck, kind: verify, next: {fail: pass}}
  - {id: any, kind: condition, if: queued, next: {false: end}}
  - id: pass
    kind: agent
    role: noting-coder
    prompt: |
      The task below has been done. Now deal with these, and nothing else:
      {% for one in queued %}
      - {{ one.item.title }}: {{ one.item.detail }}
      {% if one.text %}
        {{ "The answer" if one.verb == "answer" else "A note" }}: {{ one.text }}
      {% endif %}
      {% endfor %}

      Do not note again any of: {{ decided | map(attribute="item.title") | list }}

      The task:
      {{ task }}
  - {id: verify, kind: verify, next: {fail: pass}}
  - id: count
    kind: set
    values:
      passes: "{{ passes + 1 }}"
      open: >-
        {{ (steps.pass.earlier + [steps.pass.output]) | sum(attribute="follow_ups", start=[]) | unique(attribute="title")
        | rejectattr("title", "in", decided | map(attribute="item.title") | list) | list }}
  - {id: left, kind: condition, if: not open, next: {true: end, false: more}}
