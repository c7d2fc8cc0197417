"""The pipeline language: reading, checking and resolving files, and evaluating their templates."""
