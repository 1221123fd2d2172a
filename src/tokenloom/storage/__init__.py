"""The store, its backends, and the cache of results."""
