"""Scores, losses and search for alignment. Nothing here imports AllenNLP."""
