"""From counts to a tokenizer."""
