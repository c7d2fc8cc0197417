# Each role's prompt is prompts/<name>.md.
coder:
  description: Makes a change, with its tests.
  access: write

architect:
  description: Studies the repository and writes the spec and its acceptance criteria.
  artifacts: write
  output:
    type: object
    required: [title, criteria]
    additionalProperties: false
    properties:
      title: {type: string, minLength: 1, maxLength: 100}
      criteria:
        description: The spec's acceptance criteria, each one observable and checkable alone.
        type: array
        minItems: 1
        items: {type: string, minLength: 1}

tester:
  description: Writes a test that shows a bug, and does not fix it.
  access: write

reviewer:
  description: Judges a change against its task, read-only.
  output:
    type: object
    required: [verdict, rating, summary, comments, criteria]
    additionalProperties: false
    properties:
      verdict: {enum: [approve, changes]}
      rating: {type: number, minimum: 0, maximum: 1}
      summary: {type: string, minLength: 1}
      comments:
        type: array
        items:
          type: object
          required: [severity, text]
          additionalProperties: false
          properties:
            severity: {enum: [blocker, major, minor, nit]}
            path: {type: string}
            line: {type: integer}
            text: {type: string, minLength: 1}
      criteria:
        description: One item for each acceptance criterion, in order.
        type: array
        items:
          type: object
          required: [criterion, met, evidence]
          additionalProperties: false
          properties:
            criterion: {type: string}
            met: {type: boolean}
            evidence: {type: string, minLength: 1}

decider:
  description: Says whether an open-ended task needs more work, read-only.
  model_from: reviewer
  output:
    type: object
    required: [decision, reason]
    additionalProperties: false
    properties:
      decision: {enum: [continue, stop, blocked]}
      reason: {type: string, minLength: 1}

investigator:
  description: Answers a question about the repository, read-only.

planner:
  description: Turns a goal into a plan, in `towpath plan new`.
  max_output_tokens: 32000

scorer:
  description: Scores a change for the merge policy, read-only.
  output:
    type: object
    required: [complexity, risk, impact, reason]
    additionalProperties: false
    properties:
      complexity: &score {type: number, minimum: 0, maximum: 1}
      risk: *score
      impact: *score
      reason: {type: string}
