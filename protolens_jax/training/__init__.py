"""The one training loop, and a run in a work folder."""
