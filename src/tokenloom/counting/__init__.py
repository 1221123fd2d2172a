"""From documents to the count of each distinct pre-token."""
