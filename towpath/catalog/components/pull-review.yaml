description: Reviews the run's pull request. A person selects the findings to fix, post or challenge.
outputs:
  posted: "{{ steps.post.output.urls if steps.post.outcome == 'ok' else [] }}"
  fixed: "{{ to_fix }}"
steps:
  - id: review
    kind: agent
    role: pull-reviewer
    prompt: |
      {{ task }}

      The files are at the head of pull request {{ pull.number }}, which left its target at {{ pull.base }}.
      <description>
      {{ pull.title }}

      {{ pull.body }}
      </description>
      <diff>
      {{ pull.diff }}
      </diff>
  - {id: start, kind: set, values: {open: "{{ steps.review.output.findings }}", to_post: [], to_fix: []}}
  - id: select
    kind: choice
    prompt: |
      {{ (steps.defend.output or steps.review.output).summary }}

      Select findings; `both` posts and fixes one. Those that you leave out are dropped.
    items: open
    label: "({{ item.severity }}) {{ item.path }}:{{ item.line }} {{ item.title }}"
    detail: "{{ item.text }}"
    verbs: [post, fix, both, challenge, dismiss]
    unattended: post
    least: 1
  - id: note
    kind: set
    values:
      to_fix: "{{ to_fix + steps.select.output.fix + steps.select.output.both }}"
      to_post: |
        {% set all = namespace(comments=to_post) %}
        {% for one in steps.select.output.post + steps.select.output.both %}
        {% set text = "**" ~ one.item.severity ~ ": " ~ one.item.title ~ "**\n\n" ~ one.item.text ~ "\n\n" ~ one.text %}
        {% set all.comments = all.comments + [{"path": one.item.path, "line": one.item.line, "text": text | trim}] %}
        {% endfor %}
        {{ all.comments }}
  - {id: settled, kind: condition, if: not steps.select.output.challenge, next: {true: post, false: defend}}
  - id: defend
    kind: agent
    role: pull-reviewer
    prompt: |
      These findings on pull request {{ pull.number }} have been challenged. Check each against the code; `git diff {{ pull.base }}` shows the change.
      Submit those that stand, with better evidence, and no new ones. Say in the summary which you withdraw, and why.
      {% for one in steps.select.output.challenge %}

      {{ one.item }}
      The challenge: {{ one.text or "Is this real?" }}
      {% endfor %}
  - {id: again, kind: set, values: {open: "{{ steps.defend.output.findings }}"}, next: select}
  - {id: post, kind: action, do: comment, when: to_post, with: {comments: "{{ to_post }}"}}
  - {id: any, kind: condition, if: to_fix, next: {false: end}}
  - id: fix
    kind: agent
    role: coder
    prompt: |
      Fix these findings of a review of "{{ pull.title }}", and nothing else:
      {% for one in to_fix %}
      - {{ one.item.path }}:{{ one.item.line }} {{ one.item.title }}: {{ one.item.text }} {{ one.text }}
      {% endfor %}
  - {id: verify, kind: verify, next: {fail: fix}}
