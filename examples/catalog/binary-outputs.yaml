version: 1
id: binary-outputs
variables: {candidates: 2, keep: several, store: default}
steps:
  - id: icons
    kind: component
    use: generate
    with:
      store: "{{ store }}"
      candidates: "{{ candidates }}"
      keep: "{{ keep }}"
      generators:
        # Any command will do, such as a renderer, or a client of an image service.
        noise: '{ echo "P5 64 64 255"; head -c 4096 /dev/urandom; } > "$TOWPATH_OUT/icon.pgm"; echo "$TOWPATH_PROMPT" > "$TOWPATH_OUT/prompt.txt"'
