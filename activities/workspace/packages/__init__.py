"""The way from a sandbox to the package registries."""
