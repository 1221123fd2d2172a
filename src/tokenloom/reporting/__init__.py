"""Typed results, and the sentences and tables that show them."""
