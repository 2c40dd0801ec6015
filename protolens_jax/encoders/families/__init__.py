"""One module for each family of transformer. `registry.py` says what each must give."""
