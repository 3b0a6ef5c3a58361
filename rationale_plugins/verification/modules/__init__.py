"""Retrieval, rationale search and scoring. These modules do not import AllenNLP."""
