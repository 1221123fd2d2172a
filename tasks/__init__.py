"""Prefect's side of a run: tasks, retries, artifacts, events, and the embedded server."""
