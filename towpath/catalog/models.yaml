# What Towpath knows of models. The operator's TOWPATH_MODELS comes first, then genai-prices, and then this.
# A key is a regular expression for a whole name, without its date or a cloud's prefix. For each fact, the first match that
# has it counts. Prices are US dollars for a million tokens.
claude-sonnet-5-6:
  price: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}
  context_window: 1000000
  max_output_tokens: 128000
claude-opus-5-6:
  price: {input: 4, output: 20, cache_read: 0.2, cache_write: 5}
  context_window: 1000000
'claude-(sonnet|opus|fable|mythos)-[5-9].*': {always_thinks: true, fallback: claude-opus-4-8}
'claude-opus-4-[78]': {always_thinks: true}
'claude-([23].*|[a-z]+-4(-[0-6])?)': {on_bedrock: false}
'gpt-[34].*|chatgpt-.*': {always_thinks: false, max_output_tokens: 16384}
