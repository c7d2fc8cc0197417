# The step that is added after a plan's step, or a chain's spec. Admission gives it its criteria and its route.
id: acceptance
kind: agent
role: acceptor
verdict: true
prompt: |
  Judge whether this task is done:

  {{ task }}

  {% if diff %}
  Checks on these files:
  {{ checks }}

  Its change:
  <diff>
  {{ diff }}
  </diff>
  {% else %}
  Nothing was changed for it, so it is done only if the repository met every criterion already.
  {% endif %}
outcomes:
  # Not even an unattended run goes past an outcome of this name.
  blocker: output.criteria | rejectattr("met") | list
feedback: |
  The work does not meet its acceptance criteria yet: {{ output.summary }}
  {% for one in output.criteria if not one.met %}
  - not met: {{ one.criterion }} ({{ one.evidence }})
  {% endfor %}
max_rounds: 3
