"""From source files to a snapshot: list, read, clean, shard, deduplicate, hold out."""
