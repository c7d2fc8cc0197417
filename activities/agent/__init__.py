"""The two activities of the agent loop: `call_model` and `use_tool`."""
