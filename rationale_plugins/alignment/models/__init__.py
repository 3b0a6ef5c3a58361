"""The registered question answering models."""
