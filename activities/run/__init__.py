"""A run as every activity sees it: its journal, its commit's text, its servers and its webhooks."""
