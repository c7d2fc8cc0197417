"""The embedded stack: Temporal, Postgres, a worker, and a keeper that restarts whichever dies."""
