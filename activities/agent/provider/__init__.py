"""Calling a model provider: requests, streams, errors and prices."""
