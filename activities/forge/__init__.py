"""Pull requests, CI checks, comments and issues. `protocol` says what a forge must do."""
