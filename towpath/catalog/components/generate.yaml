description: Runs generators into a store, and has a person compare their candidates.
# A generator is a command, which writes into $TOWPATH_OUT and has $TOWPATH_PROMPT and $TOWPATH_CANDIDATE. Or it is an
# agent in the role `generator`: {agent: INSTRUCTIONS}, perhaps with a `model`, an `engine` and a `connection`.
inputs: [generators]
variables:
  prompt: ""  # The task, if empty.
  store: default
  folder: ""  # Where the kept files go; kept/<run id> if empty.
  candidates: 0  # For each generator. 0 is no comparison: each runs once, and all is kept.
  keep: one
  kinds: []  # Each candidate must have a file of each.
verbatim: [generators]
accepts:
  generators:
    description: "up to 20 generators, as a command or {agent: INSTRUCTIONS} for each name"
    type: object
    minProperties: 1
    maxProperties: 20
    propertyNames: {pattern: "^[A-Za-z0-9_-]{1,60}$"}
    additionalProperties:
      type: [string, object]
      minLength: 1
      required: [agent]
      propertyNames: {enum: [agent, model, engine, connection]}
      additionalProperties: {type: string}
  kinds: {type: array, maxItems: 20, items: {type: string}}
  candidates: {type: integer, minimum: 0, maximum: 4, description: "a number from 1 to 4, or 0 for no comparison"}
  folder: {type: string, pattern: '^((?!runs(/|$))\w[\w.-]*(/\w[\w.-]*)*/?)?$', description: "a path such as art/icons, outside runs/"}
  keep: {enum: [one, several]}
outputs:
  files: "{{ steps.keep.files }}"
steps:
  - id: make
    kind: map
    over: "range((generators | length) * (candidates or 1)) | list"
    join: any_ok
    steps:
      - id: name
        kind: set
        values:
          generator: "{{ (generators | list)[index // (candidates or 1)] }}"
          number: "{{ index % (candidates or 1) + 1 }}"
      - id: run
        kind: shell
        when: generators[generator] is string
        network: true
        store: "{{ store }}"
        must_store: kinds
        command: |
          export TOWPATH_OUT="$PWD/"{{ out_folder }} TOWPATH_PROMPT={{ prompt or task }} TOWPATH_CANDIDATE={{ number }}
          bash -c {{ generators[generator] | strict }}
          [ -n "$(find "$TOWPATH_OUT" -type f)" ] || { echo "it left no file in \$TOWPATH_OUT"; exit 1; }
      - id: create
        kind: agent
        role: generator
        when: generators[generator] is mapping
        model: "{{ generators[generator].model | default('') }}"
        engine: "{{ generators[generator].engine | default('') }}"
        connection: "{{ generators[generator].connection | default('') }}"
        store: "{{ store }}"
        must_store: kinds
        prompt: |
          {{ prompt or task }}

          {{ generators[generator].agent }}
          {% if candidates > 1 %}

          This is candidate {{ number }} of {{ candidates }}, each made alone. The later its number, the further it should go from the obvious.
          {% endif %}
      - {id: empty, kind: end, when: not (steps.run.files or steps.create.files), outcome: no_files, message: it left no file}
  - id: compare
    kind: choice
    prompt: "Keep {{ keep }} of these."
    items: steps.make.output | selectattr("outcome", "eq", "ok") | map(attribute="steps") | list
    label: "{{ item.name.output.generator }}, candidate {{ item.name.output.number }}"
    detail: "{% for file in item.run.files or item.create.files %}\n{{ file.location }} ({{ file.size | filesizeformat }})\n{% endfor %}"
    least: 1
    most: "1 if candidates and keep == 'one' else none"
    default: "{{ 'keep' if not candidates or items | length == 1 }}"
    unasked: not candidates or items | length == 1
  - id: keep
    kind: action
    do: keep_files
    with:
      groups: |
        {% set all = namespace(groups=[]) %}
        {% for one in steps.compare.output.keep | map(attribute="item") %}
        {% set name = one.name.output.generator ~ ("-" ~ one.name.output.number if candidates > 1 else "") %}
        {% set all.groups = all.groups + [{"folder": (folder.rstrip("/") or "kept/" ~ run) ~ "/" ~ name, "files": one.run.files or one.create.files}] %}
        {% endfor %}
        {{ all.groups }}
