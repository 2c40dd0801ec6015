"""From a table of matches to explanations, as plain data and as text."""
