"""The dataset readers for SRL and coreference training data."""
