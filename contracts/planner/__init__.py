"""The rules for making, checking, showing and scheduling plans."""
