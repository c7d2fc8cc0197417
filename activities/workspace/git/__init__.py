"""Git, through the `git` program."""
