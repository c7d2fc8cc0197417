# `anthropic` and `openai` are Towpath's own loop. The others are programs that run in the sandbox, where
# {url} and {key} lead to the worker's gateway, and no real key is to be found.
anthropic: {protocols: [anthropic, bedrock, vertex], connection: anthropic, model: claude-sonnet-5-6}
openai: {protocols: [openai], connection: openai, extra: openai}

claude-code:
  dialect: claude-code
  protocols: [anthropic]
  connection: anthropic
  model: claude-sonnet-5-6
  executable: claude
  # WebSearch is a tool of the provider's, which the gateway strips. The model would then make its results up.
  arguments:
    [--print, --output-format, stream-json, --verbose, --model, "{model}", --disallowedTools=WebSearch,
     --dangerously-skip-permissions, --strict-mcp-config]
  effort: [--effort, "{effort}"]
  mcp:
    - --mcp-config
    - '{"mcpServers": {"towpath": {"type": "http", "url": "{url}/mcp", "headers": {"Authorization": "Bearer {key}"}}}}'
  session: {folder: .claude/projects, main: "*/*.jsonl", resume: [--continue]}
  environment:
    ANTHROPIC_BASE_URL: "{url}"
    ANTHROPIC_API_KEY: "{key}"
    IS_SANDBOX: "1"
    MCP_TOOL_TIMEOUT: "7200000"
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    CLAUDE_CODE_MAX_OUTPUT_TOKENS: "{max_output_tokens}"

codex:
  dialect: codex
  protocols: [openai]
  connection: openai
  executable: codex
  arguments:
    [exec, --json, --skip-git-repo-check, --dangerously-bypass-approvals-and-sandbox,
     --model, "{model}", -c, model_provider=towpath, -c, web_search=disabled, -c, analytics.enabled=false,
     -c, 'model_providers.towpath={name="towpath",base_url="{url}",env_key="GATEWAY_KEY",wire_api="responses"}']
  effort: [-c, "model_reasoning_effort={effort}"]
  mcp:
    - -c
    - 'mcp_servers.towpath={url="{url}/mcp",bearer_token_env_var="GATEWAY_KEY",required=true,tool_timeout_sec=7200}'
  session: {folder: .codex/sessions, main: "*/*/*/rollout-*.jsonl", resume: [resume, --last, "-"]}
  environment: {GATEWAY_KEY: "{key}"}

gemini:
  dialect: acp
  extra: acp
  protocols: [gemini]
  connection: gemini
  executable: gemini
  arguments: [--acp, --skip-trust, --model, "{model}"]
  environment: {GOOGLE_GEMINI_BASE_URL: "{url}", GEMINI_API_KEY: "{key}"}
  authenticate: gemini-api-key
