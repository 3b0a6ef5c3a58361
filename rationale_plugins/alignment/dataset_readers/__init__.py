"""The dataset readers for question answering."""
