"""A run: its plan, its executor, and one module for each step."""
