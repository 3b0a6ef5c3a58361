"""The dataset reader and fields for selection."""
