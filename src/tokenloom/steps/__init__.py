"""The steps of a run, as functions from references into the store to references into the store."""
