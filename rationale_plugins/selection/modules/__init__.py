"""Candidates, losses and search for selection. Nothing here imports AllenNLP."""
