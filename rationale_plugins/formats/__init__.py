"""Parsers from input files to typed records. This package imports neither AllenNLP nor torch."""
