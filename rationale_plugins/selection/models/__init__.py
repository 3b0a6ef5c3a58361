"""The registered selection models."""
