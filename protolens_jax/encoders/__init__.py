"""The transformer in Flax, its families and the embedding cache, behind one `Encoder`."""
