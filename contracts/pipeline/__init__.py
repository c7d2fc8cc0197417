"""The pipeline and project files, and the definition that admission freezes from them."""
