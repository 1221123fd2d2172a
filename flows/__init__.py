"""Prefect flows. They only chain tasks."""
