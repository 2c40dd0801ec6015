"""The topic reader: what a clause is about, and which of its words say so."""
