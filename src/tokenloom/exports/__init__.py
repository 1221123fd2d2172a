"""A tokenizer for other programs: one module a format, and the Hugging Face Hub."""
