"""One thin Prefect task a step: retries, names and artifacts."""
