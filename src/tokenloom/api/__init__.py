"""The public interface, which `tokenloom` itself exports."""
