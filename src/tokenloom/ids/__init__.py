"""A corpus as token ids. It is cut into units, each of which is encoded, proved and stored on its own."""
