"""A read-only web view of a store."""
