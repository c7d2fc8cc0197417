description: Runs the project's recipe, and waits until its health command passes.
variables: {name: environment}  # Tells two environments of one run apart, as $TOWPATH_ENVIRONMENT.
defaults: {acquires: environment}
tells: "The change is deployed for you at: {{ url }}"
outputs:
  url: "{{ url }}"
steps:
  - id: up
    kind: shell
    network: true
    scratch: true
    serve: true
    on_interrupt: rerun
    command: |
      export TOWPATH_RUN={{ run }} TOWPATH_ENVIRONMENT={{ name }}
      {% for command in recipe.deploy %}
      bash -c {{ command | strict }}
      {% endfor %}
  - id: locate
    kind: set
    values:
      url: >-
        {{ (recipe.url or steps.up.output.output.rpartition("\n")[2]) | trim
        | replace("${TOWPATH_RUN}", run) | replace("$TOWPATH_RUN", run)
        | replace("${TOWPATH_ENVIRONMENT}", name) | replace("$TOWPATH_ENVIRONMENT", name) }}
  - id: health
    kind: shell
    network: true
    scratch: true
    awaits_server: true
    on_interrupt: rerun
    timeout: 0
    idle_timeout: 0
    command: |
      export TOWPATH_RUN={{ run }} TOWPATH_ENVIRONMENT={{ name }} TOWPATH_URL={{ url }}
      patience={{ recipe.health_timeout | round(0, "ceil") | int }}
      until said=$(timeout 60 bash -c {{ recipe.health | strict }} 2>&1); do
        [ "$SECONDS" -lt "$patience" ] || { echo "$said"; echo "not healthy after $patience s"; exit 1; }
        sleep 1
      done
  - {id: result, kind: end, message: "{{ url }}"}
