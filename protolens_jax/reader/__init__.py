"""The opinion reader: an adapter and a head on the default encoder, which say what each clause of English does."""
