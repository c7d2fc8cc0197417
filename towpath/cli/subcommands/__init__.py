"""The commands, in groups. Each module has a typer `app`."""
