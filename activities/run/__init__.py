"""The activities that advance a run's steps and store its journal."""
