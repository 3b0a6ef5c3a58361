"""The dataset reader for generated responses."""
