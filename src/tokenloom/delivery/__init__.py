"""What a version is used for: exports, the Hub, and adapting a model."""
