"""Words, sentences and windows, as offsets into untouched text."""
