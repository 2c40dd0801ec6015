"""The settings. This package imports no JAX, so `--help` is quick."""
