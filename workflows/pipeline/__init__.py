"""The pipeline workflow and its parts."""
