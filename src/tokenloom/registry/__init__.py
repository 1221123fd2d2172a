"""Versions, aliases and runs in a store, and what can be done with a version."""
