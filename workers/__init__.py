"""Worker assembly, settings, logging and the embedded stack."""
