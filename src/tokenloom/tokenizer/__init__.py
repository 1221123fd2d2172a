"""A tokenizer's files, its split patterns, and the kinds of file that a base can come from."""
