"""The tagger: a small network that finds people's names, street addresses and placeholders. It downloads nothing."""
