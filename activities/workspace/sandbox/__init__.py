"""Running a command in confinement. `protocol` says what a sandbox must do."""
