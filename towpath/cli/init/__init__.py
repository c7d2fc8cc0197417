"""`towpath init`: detecting a project's commands, trying them, and writing `towpath.yaml`."""
