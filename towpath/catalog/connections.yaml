# Each is at the provider's own address, or at the one that its SDK's variable gives.
anthropic: {protocol: anthropic, key_env: ANTHROPIC_API_KEY}
bedrock: {protocol: bedrock}
vertex: {protocol: vertex}
openai: {protocol: openai, api: responses, key_env: OPENAI_API_KEY, max_tokens_field: max_completion_tokens}
gemini: {protocol: gemini, key_env: GEMINI_API_KEY}
