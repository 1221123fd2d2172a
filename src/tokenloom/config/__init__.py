"""The domain file, and the credentials that it names."""
