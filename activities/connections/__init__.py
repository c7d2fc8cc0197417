"""What a worker keeps open to the outside: model providers, MCP servers, and the service's own functions."""
