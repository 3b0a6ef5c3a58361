"""The registered verification models."""
