"""From text to ids, fast: for measurements, for `tokenize`, and for extending a base."""
