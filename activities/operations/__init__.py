"""Activities for people who operate or inspect runs."""
