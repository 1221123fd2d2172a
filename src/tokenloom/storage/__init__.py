"""The store, and the records that it holds."""
