description: Takes down what `deploy` put up. It also runs when the run fails or is cancelled.
variables: {name: environment}
defaults: {releases: environment}
steps:
  # Every command is tried, and every part of one, even after another has failed. The trap notes a failure and goes on.
  - id: down
    kind: shell
    network: true
    scratch: true
    on_interrupt: rerun
    retries: 2
    command: |
      export TOWPATH_RUN={{ run }} TOWPATH_ENVIRONMENT={{ name }} TOWPATH_URL={{ (provided.get(name) or provided.get("environment", {})).get("url", "") }}
      {% for command in recipe.dispose %}
      bash -c 'trap "failed=1; set +e" ERR; eval "$1"; exit $(($? || failed))' dispose {{ command | strict }} || code=$?
      {% endfor %}
      exit "${code:-0}"
