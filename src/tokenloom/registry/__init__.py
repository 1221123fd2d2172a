"""Versions, aliases, runs, lookups and verdicts."""
