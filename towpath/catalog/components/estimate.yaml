description: Scores the task's complexity, risk and impact, for the steps that say `applies`.
defaults: {provides: estimate}
outputs:
  complexity: "{{ steps.score.output.complexity }}"
  risk: "{{ steps.score.output.risk }}"
  impact: "{{ steps.score.output.impact }}"
  reason: "{{ steps.score.output.reason }}"
steps:
  - {id: score, kind: agent, role: estimator, prompt: "Estimate this task:\n\n{{ task }}"}
