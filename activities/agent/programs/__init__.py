"""Agent programs: Claude Code, Codex, and those that speak the Agent Client Protocol."""
