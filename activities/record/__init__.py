"""Using what a run has recorded: blame, bisect, export and import."""
