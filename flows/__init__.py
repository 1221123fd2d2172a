"""The order of a run's steps, the Prefect flows that follow it, and how they are started."""
