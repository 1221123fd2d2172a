"""The store's format: every record that is stored, and how older ones are upgraded."""
