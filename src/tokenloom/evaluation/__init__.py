"""Is a tokenizer sound (checks), how good is it (metrics), and may it be staged (gates)."""
