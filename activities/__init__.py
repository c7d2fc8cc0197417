"""The activities: everything that touches a model, a repository, a process or the database."""
