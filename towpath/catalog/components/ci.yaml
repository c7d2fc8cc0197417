description: Opens the pull request, waits for its checks, and repairs what fails.
variables: {required: []}  # Checks that must have reported.
accepts:
  required: {type: array, items: {type: string}}
outputs:
  url: "{{ steps.publish.output.url if steps.publish.outcome == 'ok' else none }}"
steps:
  - {id: publish, kind: action, do: publish, next: {unavailable: unwatched}}
  - id: watch
    kind: action
    do: checks
    with: {required: "{{ required }}"}
    max_rounds: 3
    next: {ok: end, fail: repair}
  - {id: repair, kind: agent, role: coder, conversation: continue, prompt: "The change for this task is on a pull request:\n\n{{ task }}"}
  - {id: verify, kind: verify, next: {ok: publish, fail: repair}}
  - {id: unwatched, kind: end, message: "CI did not run: nothing was published"}
