# Each role's prompt is prompts/<name>.md. A variant's is added to its base's.
coder:
  description: Makes a change, with its tests.
  purpose: build
  access: write

architect:
  description: Studies the repository and writes the spec and its acceptance criteria.
  purpose: plan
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
  purpose: test
  access: write

reviewer:
  description: Judges a change against its task, read-only.
  purpose: review
  output:
    type: object
    required: [verdict, rating, summary, comments, criteria]
    additionalProperties: false
    properties:
      verdict: {enum: [approve, changes]}
      rating: &score {type: number, minimum: 0, maximum: 1}
      summary: &text {type: string, minLength: 1}
      comments: &comments
        type: array
        items:
          type: object
          required: [severity, text]
          additionalProperties: false
          properties:
            severity: &severity {enum: [blocker, major, minor, nit]}
            path: {type: string}
            line: {type: integer}
            text: {type: string, minLength: 1}
      criteria: &verdicts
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

acceptor:
  description: Judges a plan's step or a chain's spec on its acceptance criteria, read-only.
  internal: true
  model_from: reviewer
  output:
    type: object
    required: [summary, criteria]
    properties: {summary: *text, criteria: *verdicts}

decider:
  description: Says whether an open-ended task needs more work, read-only.
  purpose: review
  tier: intermediate
  model_from: reviewer
  output:
    type: object
    required: [decision, reason]
    additionalProperties: false
    properties:
      decision: {enum: [continue, stop, blocked]}
      reason: {type: string, minLength: 1}

learner:
  description: Turns what people said to earlier runs into rules for AGENTS.md.
  purpose: docs
  access: write
  internal: true

investigator:
  description: Answers a question about the repository, read-only.
  purpose: research

planner:
  description: Turns a goal into a checked plan of steps, read-only.
  internal: true

scorer:
  description: Scores a change for the merge policy, read-only.
  internal: true
  output: &scores
    type: object
    required: [complexity, risk, impact, reason]
    additionalProperties: false
    properties:
      complexity: *score
      risk: *score
      impact: *score
      reason: {type: string}

estimator:
  description: Scores a task before any work is done, read-only.
  purpose: plan
  tier: intermediate
  output: *scores

critic:
  description: Rates another agent's code, design, spec or document, read-only.
  purpose: review
  tier: intermediate
  model_from: reviewer
  output:
    type: object
    required: [rating, summary, comments]
    additionalProperties: false
    properties: {rating: *score, summary: *text, comments: *comments, criteria: *verdicts}

pull-reviewer:
  description: Finds the defects in a pull request, read-only.
  purpose: review
  model_from: reviewer
  output:
    type: object
    required: [summary, findings]
    additionalProperties: false
    properties:
      summary: *text
      findings:
        type: array
        maxItems: 50
        items:
          type: object
          required: [path, line, severity, title, text]
          additionalProperties: false
          properties:
            path: *text
            line: {type: integer, minimum: 1, description: In the file as it now is.}
            severity: *severity
            title: &title {type: string, minLength: 1, maxLength: 200}
            text: &prose {type: string, minLength: 1, maxLength: 8000}

panelist:
  description: Answers a question from one angle, read-only.
  purpose: plan
  tier: advanced

synthesizer:
  description: Makes one answer of a panel's, read-only.
  purpose: plan
  tier: advanced

voter:
  description: Ranks a panel's anonymous answers, read-only.
  purpose: review
  tier: advanced
  output:
    type: object
    required: [ranking, reason]
    additionalProperties: false
    properties:
      ranking:
        description: The number of every answer, the best first.
        type: array
        minItems: 1
        uniqueItems: true
        items: {type: integer, minimum: 1, maximum: 8}
      reason: *text

analyst:
  description: Finds what a task leaves open, read-only.
  purpose: plan
  tier: intermediate
  output:
    type: object
    required: [summary, questions]
    additionalProperties: false
    properties:
      summary: *text
      questions:
        type: array
        maxItems: 20
        items:
          type: object
          required: [question, why, grade, recommended, settled]
          additionalProperties: false
          properties:
            question: *title
            why: *prose
            grade: {enum: [high, medium, low]}
            recommended: {type: string, pattern: '\S', maxLength: 2000}
            settled: {type: boolean, description: Common practice or this repository settles it.}

scribe:
  description: Keeps the requirements document.
  purpose: plan
  tier: advanced
  artifacts: write

proposer:
  description: Lists the approaches to a task with their trade-offs, read-only.
  purpose: plan
  tier: intermediate
  output:
    type: object
    required: [approaches, recommended]
    additionalProperties: false
    properties:
      approaches:
        type: array
        minItems: 1
        maxItems: 5
        items:
          type: object
          required: [title, plan, tradeoffs]
          additionalProperties: false
          properties: {title: *title, plan: *prose, tradeoffs: *prose}
      recommended: {type: integer, minimum: 1, description: "Its place in the list, from 1."}
      reply: {type: string, description: "To the person's question, if there is one."}

noting-coder:
  description: A coder that also notes follow-ups and questions.
  extends: coder
  tier: intermediate
  output:
    type: object
    required: [summary, follow_ups]
    additionalProperties: false
    properties:
      summary: *text
      follow_ups:
        type: array
        maxItems: 10
        items:
          type: object
          required: [kind, title, detail]
          additionalProperties: false
          properties: {kind: {enum: [follow-up, question]}, title: *title, detail: *prose}

qa:
  description: Tries a change as its user would, and reports with evidence.
  purpose: test
  tier: intermediate
  access: write  # To build and run. The `test` component drops its changes.
  output:
    type: object
    required: [summary, outcomes, concerns, requirements]
    additionalProperties: false
    properties:
      summary: *text
      outcomes:
        type: array
        minItems: 1
        items:
          type: object
          required: [scenario, result, observed]
          additionalProperties: false
          properties: {scenario: *text, result: {enum: [pass, fail, untested]}, observed: *text}
      concerns:
        type: array
        items:
          type: object
          required: [severity, text]
          additionalProperties: false
          properties: {severity: *severity, text: *text}
      requirements:
        type: array
        items:
          type: object
          required: [requirement, verdict, evidence]
          additionalProperties: false
          properties: {requirement: *text, verdict: {enum: [met, unmet, untested]}, evidence: *text}

frontend-qa:
  description: Tries a change in a real browser, and reports with screenshots.
  extends: qa
  browser: true

generator:
  description: Makes files such as images, sounds or documents, for the `generate` component.
  purpose: build
  tier: advanced
  access: write  # To build and run. The component drops its changes.

auditor:
  description: Finds the gaps in a tester's report, read-only.
  purpose: test
  tier: advanced
  model_from: reviewer
  output:
    type: object
    required: [rating, summary, gaps]
    additionalProperties: false
    properties: {rating: *score, summary: *text, gaps: {type: array, items: *text}}

environment-analyst:
  description: Drafts a project's setup, checks and recipe, for `towpath init --analyse`.
  internal: true
  output:
    type: object
    required: [summary]
    additionalProperties: false
    properties:
      summary: *text
      setup: &commands {type: array, maxItems: 20, items: {type: string, pattern: '\S', maxLength: 4000}}
      checks: *commands
      deploy: *commands
      url: {type: string, maxLength: 2000}
      health: {type: string, pattern: '\S', maxLength: 4000}
      dispose: *commands

selector:
  description: Chooses the best of several solutions, read-only.
  purpose: review
  tier: advanced
  output:
    type: object
    required: [reason, best]
    additionalProperties: false
    properties:
      reason: {type: string, minLength: 1}
      best: {type: integer, minimum: 1, description: The number of the solution to keep.}

shell-coder:
  description: Makes a change with nothing but a shell.
  purpose: build
  tier: advanced
  access: write
  only_bash: true
