"""Parsing, indexing and search of a directory of documents."""
