"""The one check runner: it clones a commit, runs `setup` there from nothing, and then runs the checks."""
